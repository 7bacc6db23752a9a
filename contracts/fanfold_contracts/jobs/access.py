"""Who may do what over HTTP."""

from datetime import datetime
from enum import StrEnum

from msgspec import Struct


class Role(StrEnum):
    """Weakest first. A role may do all that a weaker one may."""

    VIEWER = "viewer"
    APPROVER = "approver"
    OPERATOR = "operator"

    def includes(self, other: "Role") -> bool:
        ranks = list(Role)
        return ranks.index(self) >= ranks.index(other)


class Token(Struct, frozen=True, kw_only=True):
    """A token, without its secret."""

    name: str
    role: Role
    created_at: datetime
    revoked_at: datetime | None
