"""A source's items as rows. An item that cannot be used becomes a row with a problem."""

from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import aclosing
from typing import Any, Protocol

from fanfold.base import exact_json
from fanfold.base.text import kind_of
from fanfold.outcomes import Failed
from fanfold_contracts.engine.limits import ERROR_CHARACTERS, KEY_CHARACTERS, MIB, RECORD_BYTES
from fanfold_contracts.engine.pages import FROM_THE_TOP, Page, Row

BATCH_ROWS = 2000
BATCH_BYTES = 4 * MIB


class KeyPath(Protocol):
    source: str

    def search(self, data: Any) -> Any: ...


def row_of(item: Any, key_path: KeyPath, number: int | None = None) -> Row:
    """`number` is the item's row in a file."""
    key, data, problem = None, b"null", None
    try:
        data = _encoded(item)
    except Failed as failure:
        problem = str(failure)
    try:
        key = _key(item, key_path)
    except Failed as failure:
        problem = problem or str(failure)
    return Row(key, data, f"row {number}: {problem}" if problem and number else problem)


def refused(text: str, problem: str) -> Row:
    """A row of a file that cannot be read, so that not even its key is to be trusted."""
    return Row(None, exact_json.dumps(text[:ERROR_CHARACTERS]), problem)


def in_batches(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """At least one batch, which is empty if there are no rows."""
    batch: list[Row] = []
    size = 0
    for row in rows:
        if len(batch) == BATCH_ROWS or size + len(row.data) > BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(row)
        size += len(row.data)
    yield batch


async def as_pages(batches: AsyncGenerator[list[Row], None]) -> AsyncGenerator[Page, None]:
    """The pages of a source that can only be read from its top."""
    async with aclosing(batches):
        async for rows in batches:
            yield Page(rows, FROM_THE_TOP)
    yield Page([])


def _encoded(item: Any) -> bytes:
    try:
        data = exact_json.shallow_dumps(item)
    except exact_json.TooDeep as depth:
        raise Failed(f"the record is {depth}") from None
    except UnicodeError:
        raise Failed("the record holds a lone surrogate or bytes that are not UTF-8") from None
    except TypeError:
        raise Failed("the record holds NaN, Infinity or too long a number") from None
    if len(data) > RECORD_BYTES:
        raise Failed(f"the record is over {RECORD_BYTES // MIB} MiB")
    return data


def _key(item: Any, path: KeyPath) -> str:
    found = path.search(item)
    if found is None or (isinstance(found, str) and not found.strip()):
        raise Failed(f"the record has no key ({path.source})")
    if isinstance(found, bool) or not isinstance(found, str | int | float):
        raise Failed(f"the key ({path.source}) is {kind_of(found)}, not text or a number")
    key = str(found)
    if len(key) > KEY_CHARACTERS:
        raise Failed(f"the key ({path.source}) is over {KEY_CHARACTERS} characters long")
    if "\0" in key or key.encode(errors="replace").decode() != key:
        raise Failed(f"the key ({path.source}) holds NUL or a lone surrogate")
    return key
