"""When a root pauses itself, and what is tracked about its instances."""

from datetime import timedelta
from enum import StrEnum

from msgspec import Struct


class PauseOn(Struct, frozen=True, kw_only=True):
    """None, or False, turns a rule off. Outcomes count from the last resume."""

    auth: bool = True
    outage: timedelta | None = timedelta(minutes=2)
    failed_count: int | None = None
    failed_share: float | None = 0.5
    unknown_count: int | None = 200
    unknown_share: float | None = None
    min_sample: int = 100
    """A share is judged only from this many outcomes on."""
    streak: int | bool | None = True
    """Failed or unknown calls in a row. True is 100, unless both rules on failures are off."""


class Event(StrEnum):
    STARTED = "started"
    IDLE = "idle"
    UNLOADED = "unloaded"
    RESUMED = "resumed"
    RETRIED = "retried"
    ABORTED = "aborted"
    UNHANDLED_EXCEPTION = "unhandled_exception"
    UNHEALTHY = "unhealthy"
    COMPLETED = "completed"
    CUSTOM = "custom"


_ERRORS = (Event.RETRIED, Event.ABORTED, Event.UNHANDLED_EXCEPTION, Event.UNHEALTHY)
PROFILES: dict[str, tuple[Event, ...]] = {
    "none": (),
    "errors": _ERRORS,
    "lifecycle": (*_ERRORS, Event.STARTED, Event.UNLOADED, Event.RESUMED, Event.COMPLETED),
    "all": tuple(Event),
}


class Rate(Struct, frozen=True):
    """Calls a second, over all replicas and all steps that give this name."""

    name: str
    per_second: float
