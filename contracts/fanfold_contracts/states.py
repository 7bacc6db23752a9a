"""The states of instances, of the ledger's records and of runs."""

from enum import StrEnum


class Outcome(StrEnum):
    """How an instance ended, and so how the item that it ran for is settled."""

    COMPLETED = "completed"
    FAILED = "failed"
    SKIPPED = "skipped"
    UNKNOWN = "unknown"
    CANCELLED = "cancelled"


class RecordState(StrEnum):
    PENDING = "pending"
    SENT = "sent"
    FAILED = "failed"
    SKIPPED = "skipped"
    UNKNOWN = "unknown"
    CANCELLED = "cancelled"


class RunState(StrEnum):
    RUNNING = "running"
    WAITING = "waiting"
    PAUSED = "paused"
    COMPLETED = "completed"
    COMPLETED_WITH_FAILURES = "completed_with_failures"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def ended(self) -> bool:
        return self not in (RunState.RUNNING, RunState.WAITING, RunState.PAUSED)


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
