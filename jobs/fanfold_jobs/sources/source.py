"""What every kind of source has."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from fanfold.outcomes import Failed
from fanfold_contracts.engine.pages import FROM_THE_TOP, Page, Row
from fanfold_jobs.jobfile.definition import Expect


async def pages_of(
    batches: AsyncGenerator[list[Row], None], expect: Expect, name: str
) -> AsyncGenerator[Page, None]:
    """The pages of a source that can only be read from its top."""
    count = 0
    async with aclosing(batches):
        async for rows in batches:
            count += len(rows)
            check_count(count, expect, name, complete=False)
            yield Page(rows, FROM_THE_TOP)
    check_count(count, expect, name, complete=True)
    yield Page([])


def check_count(count: int, expect: Expect, name: str, *, complete: bool) -> None:
    if expect.max is not None and count > expect.max:
        raise Failed(f"{name}.expect allows at most {expect.max:,} rows, and there are more")
    if complete and count < expect.min:
        raise Failed(f"{name}.expect wants at least {expect.min:,} rows, not {count:,}")
