"""The approvers' side: what waits for them, and their decisions."""

from fanfold.client import Client
from fanfold_contracts.engine.approvals import ApprovalState
from fanfold_contracts.engine.errors import Forbidden, NotFound, UsageError
from fanfold_contracts.engine.reasons import storable
from fanfold_contracts.jobs.approvals import Approval
from fanfold_store.control import controls
from fanfold_store.db.transaction import Transaction
from fanfold_store.messaging import approvals


class Approvals:
    def __init__(self, client: Client) -> None:
        self._run = client._run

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
            run_id = (await _get(tx, approval_id)).run
            control = (await controls.read(tx, [run_id], "update"))[run_id]
            found = await _get(tx, approval_id)
            if check_approvers and found.approvers and by not in found.approvers:
                raise Forbidden(f"Only {', '.join(found.approvers)} may decide {found.name}.")
            if found.state != ApprovalState.WAITING:
                who = f" by {found.decided_by}" if found.decided_by else ""
                raise UsageError(f"Approval {found.id} has been {found.state}{who} already.")
            if not control.paused and await approvals.is_late(tx, found.id):
                raise UsageError(f"Approval {found.id} has timed out.")
            await approvals.close(
                tx, run_id, found.id, approve, storable(by), note and storable(note)
            )
            return await _get(tx, approval_id)

        return await self._run(close)


async def _get(tx: Transaction, approval_id: str) -> Approval:
    if (found := await approvals.one(tx, storable(approval_id))) is None:
        raise NotFound(f"There is no approval {approval_id!r}; `fanfold approvals` lists them.")
    return found
