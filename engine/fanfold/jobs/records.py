"""Looking things up across runs."""

from fanfold.client import Client
from fanfold_contracts.errors import NotFound
from fanfold_contracts.oversight import Sending, Trace
from fanfold_contracts.reasons import storable
from fanfold_store import finding


class Records:
    def __init__(self, client: Client) -> None:
        self._run = client._run

    async def history(
        self, customer: str, job: str | None = None, limit: int = 100
    ) -> list[Sending]:
        """This customer's row in each run, newest first."""
        return await self._run(finding.history, storable(customer), job and storable(job), limit)

    async def trace(self, instance_id: str) -> Trace:
        if (found := await self._run(finding.trace, storable(instance_id))) is None:
            raise NotFound(
                f"There is no instance {instance_id!r}: it has not started, or is no longer kept."
            )
        return found
