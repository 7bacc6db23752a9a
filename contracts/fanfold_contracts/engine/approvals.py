"""A question to a person, as the engine knows it."""

from enum import StrEnum

from msgspec import Struct


class ApprovalState(StrEnum):
    WAITING = "waiting"
    APPROVED = "approved"
    REJECTED = "rejected"
    WITHDRAWN = "withdrawn"
    NOT_NEEDED = "not_needed"


class Decision(Struct, frozen=True):
    approved: bool
    by: str | None
    """None if it timed out, or was not needed."""
    note: str | None
