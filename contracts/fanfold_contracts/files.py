"""A source that is a file."""

from msgspec import Struct


class File(Struct, frozen=True, kw_only=True):
    path: str | None = None
