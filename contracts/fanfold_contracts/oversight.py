"""What a person who answers for a run decides and looks up."""

from datetime import datetime
from enum import StrEnum
from typing import Literal

from msgspec import Struct

from fanfold_contracts.policies import Event
from fanfold_contracts.states import RecordState


class ApprovalState(StrEnum):
    WAITING = "waiting"
    APPROVED = "approved"
    REJECTED = "rejected"
    WITHDRAWN = "withdrawn"
    NOT_NEEDED = "not_needed"


class Sample(Struct, frozen=True, kw_only=True):
    """A document as it would go out, or why it would not."""

    customer: str | None
    content_type: str | None = None
    body: str | None = None
    error: str | None = None


class Approval(Struct, frozen=True, kw_only=True):
    id: str
    run: str
    job: str | None
    name: str
    order: str | None
    question: str | None
    """Asked by a workflow of the user's. Then `run` is the id of its root instance."""
    total: int
    samples: list[Sample]
    approvers: list[str]
    """Token names. Empty means any approver."""
    state: ApprovalState
    asked_at: datetime
    expires_at: datetime | None
    decided_at: datetime | None
    decided_by: str | None
    """None for a timeout."""
    note: str | None


class Decision(Struct, frozen=True):
    approved: bool
    by: str | None
    """None if it timed out, or was not needed."""
    note: str | None


class Action(Struct, frozen=True, kw_only=True):
    """A line of a run's audit."""

    time: datetime
    by: str
    action: str
    detail: str


class Tracked(Struct, frozen=True, kw_only=True):
    time: datetime
    event: Event
    detail: str


class Node(Struct, frozen=True, kw_only=True):
    id: str
    service: str
    workflow: str
    key: str | None
    state: str
    error: str | None


class Trace(Struct, frozen=True, kw_only=True):
    instance: Node
    ancestors: list[Node]
    """From the root down."""
    children: list[Node]
    """The first few, those that did not complete before the rest."""
    children_total: int
    timeline: list[Tracked]


class Sending(Struct, frozen=True, kw_only=True):
    """One customer's row in one run."""

    run: str
    job: str
    order: str | None
    customer: str
    state: RecordState
    attempts: int
    error: str | None
    time: datetime | None
    receiver_id: str | None
    instance: str


class Notice(Struct, frozen=True, kw_only=True):
    """What `[notify]` is told."""

    event: Literal["approval_wanted", "paused", "tick_missed", "order_ended", "run_ended"]
    job: str
    run: str | None = None
    order: str | None = None
    approval: str | None = None
    detail: str = ""
