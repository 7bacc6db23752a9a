"""How an instance stands."""

from datetime import datetime

from msgspec import Struct

from fanfold_contracts.engine.states import InstanceState, Outcome

PARKED = "parked"
STATES = (*map(str, InstanceState), PARKED, *map(str, Outcome))


class Instance(Struct, frozen=True, kw_only=True):
    id: str
    service: str
    workflow: str
    state: str
    """`running`, `waiting`, `parked`, or how it ended."""
    paused: bool
    waiting_for: list[str]
    """The names of its waits and retries that are open."""
    wake_at: datetime | None
    unread: int
    """Messages that it has not received yet."""
    error: str | None
    """Why it is parked, or did not complete."""
    started_at: datetime
    ended_at: datetime | None
