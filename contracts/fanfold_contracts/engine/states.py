"""The states of instances and of fan-outs."""

from enum import StrEnum


class Outcome(StrEnum):
    """How an instance ended, and so how the item that it ran for is settled."""

    COMPLETED = "completed"
    FAILED = "failed"
    SKIPPED = "skipped"
    UNKNOWN = "unknown"
    CANCELLED = "cancelled"


class InstanceState(StrEnum):
    """An instance's states before it ends in an `Outcome`."""

    RUNNING = "running"
    WAITING = "waiting"


class FanOutState(StrEnum):
    LOADING = "loading"
    LOADED = "loaded"
    RELEASING = "releasing"
    SETTLING = "settling"
    FINISHED = "finished"
