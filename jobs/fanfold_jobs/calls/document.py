"""What is recorded for a record before it is delivered."""

from typing import Self

from msgspec import Struct

from fanfold_jobs.calls.body import Body
from fanfold_jobs.templates.program import Variables


class Document(Struct, frozen=True):
    """A record's rendered body and its idempotency key, which every attempt sends unchanged."""

    key: str
    content_type: str | None = None
    body: str | None = None

    @classmethod
    def of(cls, body: Body | None, variables: Variables, key: str) -> Self:
        return cls(key, body.content_type, body.render(variables).decode()) if body else cls(key)
