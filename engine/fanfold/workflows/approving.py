"""Waiting, as a row, for a person's decision."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from fanfold.workflows.collecting import fenced
from fanfold_contracts.oversight import ApprovalState
from fanfold_store.approvals import Asking, Question

if TYPE_CHECKING:
    from fanfold.workflows.execution import Execution

Ask = Callable[[], Awaitable[Question | None]]


class Decision(Struct, frozen=True):
    approved: bool
    by: str | None
    """None if it timed out, or was not needed."""
    note: str | None


async def decision(
    execution: Execution, name: str, ask: Ask | None, approve_on_timeout: bool
) -> Decision:
    instance, commits = execution.instance, execution.around.commits
    asking = Asking(
        instance.fence, instance.root_id, instance.key, name, ask is None, approve_on_timeout
    )
    while True:
        await execution.journal.recorded()
        standing = await fenced(execution, commits.approval(asking))
        execution.check_not_cancelled()
        if standing.state is None and ask:
            question = await ask()
            state = ApprovalState.WAITING if question else ApprovalState.NOT_NEEDED
            asking = replace(asking, create=state, question=question or Question())
        elif standing.state in (None, ApprovalState.WAITING):
            paused = execution.control.paused
            await execution.park(None if paused or not ask else standing.expires_at, held=paused)
        else:
            approved = standing.state in (ApprovalState.APPROVED, ApprovalState.NOT_NEEDED)
            return Decision(approved, standing.by, standing.note)
