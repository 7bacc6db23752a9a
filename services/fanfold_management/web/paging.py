"""The query that every list takes, and pages cut from what the engine returns."""

from collections.abc import Callable
from typing import Annotated, TypeVar

from msgspec import Meta, Struct

from fanfold_contracts.jobs.overview import Listing
from fanfold_management.web.errors import ApiError

T = TypeVar("T")

MAX_ITEMS = 500
Limit = Annotated[int, Meta(ge=1, le=MAX_ITEMS)]


class Input(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A query or a body. A misspelt field is refused, not taken for its default."""


class Paged(Input, frozen=True, kw_only=True):
    limit: Limit = 50
    after: str | None = None

    def by_key(self, found: list[T], key: Callable[[T], str]) -> Listing[T]:
        """`found` starts after the cursor, and was asked for with one more than the limit."""
        items = found[: self.limit]
        return Listing(items, key(items[-1]) if len(found) > self.limit else None)

    def by_offset(self, found: list[T]) -> Listing[T]:
        """`found` is a short list from its start, with at least one item past `end` if it can."""
        following = str(self.end) if len(found) > self.end else None
        return Listing(found[self.end - self.limit : self.end], following)

    @property
    def end(self) -> int:
        offset = self.after or "0"
        if not (offset.isascii() and offset.isdigit() and len(offset) < 7):
            raise ApiError(400, "`after` must be the `next` of an earlier page.")
        return int(offset) + self.limit
