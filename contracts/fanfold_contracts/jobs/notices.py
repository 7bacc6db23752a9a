"""What a job's `[notify]` hook is told."""

from typing import Literal

from msgspec import Struct


class Notice(Struct, frozen=True, kw_only=True):
    event: Literal["approval_wanted", "paused", "tick_missed", "order_ended", "run_ended"]
    job: str
    run: str | None = None
    order: str | None = None
    approval: str | None = None
    detail: str = ""
