"""The approvers' side: what waits for them, and their decisions."""

from fanfold import Client
from fanfold.extension import transaction_runner
from fanfold_contracts.engine.errors import NotFound
from fanfold_contracts.engine.reasons import storable
from fanfold_contracts.jobs.approvals import Approval
from fanfold_store.db.transaction import Transaction
from fanfold_store.jobs import approvals
from fanfold_store.messaging.approvals import decide


class Approvals:
    """Lists approvals, of jobs and of users' workflows, and records a person's decision."""

    def __init__(self, client: Client) -> None:
        self._run = transaction_runner(client)

    async def listed(
        self,
        run: str | None = None,
        waiting: bool = True,
        limit: int = 100,
        after: str | None = None,
    ) -> list[Approval]:
        """Oldest first."""
        run, after = run and storable(run), after and storable(after)
        return await self._run(approvals.listed, run, waiting, limit, after)

    async def get(self, approval_id: str) -> Approval:
        return await self._run(_get, approval_id)

    async def decide(
        self,
        approval_id: str,
        *,
        approve: bool,
        by: str,
        note: str | None = None,
        check_approvers: bool = True,
    ) -> Approval:
        """Raises `UsageError` if another decision, or the timeout, came first."""

        async def close(tx: Transaction) -> Approval:
            found = await _get(tx, approval_id)
            await decide(tx, found.id, approve, by, note, check_approvers=check_approvers)
            return await _get(tx, approval_id)

        return await self._run(close)


async def _get(tx: Transaction, approval_id: str) -> Approval:
    if (found := await approvals.one(tx, storable(approval_id))) is None:
        raise NotFound(f"There is no approval {approval_id!r}; `fanfold approvals` lists them.")
    return found
