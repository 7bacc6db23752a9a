"""Waiting, as a row, for a person's decision."""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from fanfold.workflows.execution import Execution
from fanfold.workflows.race import Wait
from fanfold_contracts.engine.approvals import ApprovalState, Decision
from fanfold_store.messaging import approvals
from fanfold_store.messaging.approvals import ApprovalStatus, AskApproval, Question
from fanfold_store.messaging.waits import Option

Ask = Callable[[], Awaitable[Question | None]]
"""Makes the question, or gives None if it need not be asked."""


class ApprovalWait(Wait[Decision]):
    """With None for `question`, the instance only follows its root's approval of this name."""

    def __init__(
        self,
        execution: Execution,
        entry: str,
        name: str,
        question: Question | Ask | None,
        approve_on_timeout: bool,
    ) -> None:
        timeout = question.timeout if isinstance(question, Question) else None
        super().__init__(execution, entry, Decision, timeout, stoppable=True)
        instance, self._question = execution.instance, question
        # A paused run may move to a version with other approvals. A rejection must act before that.
        self._ends_while_paused = not isinstance(question, Question)
        self._request = AskApproval(
            instance.fence, instance.root_id, instance.key, name, approve_on_timeout
        )

    def _option(self, due_at: float | None) -> Option:
        self._execution.journal.needs_close_out = True
        asker = self._request.root_id if self._question is None else self._request.fence.id
        return Option(self._name, approval=(asker, self._request.name))

    async def _open(self, option: Option) -> Option:
        if self._question is None:
            return option
        if isinstance(self._question, Question):
            status = await self._commit(ApprovalState.WAITING, self._question)
        elif (status := await self._commit(None, None)).state is None:
            question = await self._question()
            state = ApprovalState.WAITING if question else ApprovalState.NOT_NEEDED
            status = await self._commit(state, question)
        return replace(option, due_at=status.expires_at)

    async def _commit(
        self, create: ApprovalState | None, question: Question | None
    ) -> ApprovalStatus:
        execution = self._execution
        request = replace(self._request, create=create, question=question or Question())
        await execution.journal.recorded()
        execution.life.check_open()
        return await execution.fenced(execution.runtime.commits.run(approvals.ask, request))
