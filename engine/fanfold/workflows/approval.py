"""Waiting, as a row, for a person's decision."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, cast

from msgspec.structs import replace

from fanfold.base import values
from fanfold.outcomes import Failed
from fanfold.workflows.collection import fenced
from fanfold.workflows.waits import Wait
from fanfold_contracts.engine.approvals import ApprovalState, Decision
from fanfold_contracts.engine.reasons import storable
from fanfold_store.messaging.approvals import AskApproval, Question
from fanfold_store.messaging.waits import Option

if TYPE_CHECKING:
    from fanfold.workflows.execution import Execution

Ask = Callable[[], Awaitable[Question | None]]


class ApprovalWait(Wait[Decision]):
    """A workflow's own question."""

    def __init__(
        self,
        execution: Execution,
        name: str,
        question: str,
        approvers: Sequence[str],
        timeout: timedelta | None,
        on_timeout: str,
    ) -> None:
        super().__init__(execution, name, Decision, timeout, stoppable=True)
        if on_timeout not in ("approve", "reject") or isinstance(approvers, str):
            raise Failed("approvers is a list of names, and on_timeout is 'approve' or 'reject'.")
        self._approve_on_timeout = on_timeout == "approve"
        self._question = Question(
            text=storable(question or name), approvers=list(approvers), timeout=timeout
        )

    def _option(self, due_at: float | None) -> Option:
        self._execution.journal.needs_close_out = True
        return Option(self._name, approval=self._name)

    async def _open(self, option: Option) -> Option:
        execution, instance = self._execution, self._execution.instance
        asking = AskApproval(
            *(instance.fence, instance.root_id, instance.key, self._name, False),
            *(self._approve_on_timeout, ApprovalState.WAITING, self._question),
        )
        await execution.journal.recorded()
        execution.check_open()
        standing = await fenced(execution, execution.runtime.commits.approval(asking))
        return replace(option, due_at=standing.expires_at)


async def of_a_job(
    execution: Execution, name: str, ask: Ask | None, approve_on_timeout: bool
) -> Decision:
    """`ask` gives the question, or None if it is not needed. Without `ask`, follow the root's."""
    journal, entry = execution.journal, f"approval {name}"
    with execution.call(entry):
        if not journal.has_ended(entry):
            journal.complete(entry, await _decision(execution, name, ask, approve_on_timeout))
    return cast(Decision, journal.result(entry, values.decoder_for(Decision)))


async def _decision(
    execution: Execution, name: str, ask: Ask | None, approve_on_timeout: bool
) -> Decision:
    instance, commits = execution.instance, execution.runtime.commits
    asking = AskApproval(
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
            await execution.suspend(None if paused or not ask else standing.expires_at, held=paused)
        else:
            approved = standing.state in (ApprovalState.APPROVED, ApprovalState.NOT_NEEDED)
            return Decision(approved, standing.by, standing.note)
