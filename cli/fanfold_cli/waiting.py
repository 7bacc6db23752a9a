"""Waiting for a run to end."""

import asyncio
import time

from fanfold import Client
from fanfold.jobs import Runs
from fanfold_cli.output import note
from fanfold_cli.progress import RunProgress
from fanfold_cli.replica import SERVICES
from fanfold_contracts.errors import Unavailable
from fanfold_contracts.ledger import Summary
from fanfold_contracts.states import RunState

POLL_SECONDS = 0.2
ROLL_CALL_SECONDS = 3


async def wait_for(client: Client, run: str) -> Summary:
    """Show progress until the run has ended or paused, through any outage of the store."""
    runs, roll_call, reachable = Runs(client), _RollCall(client), True
    with RunProgress() as progress:
        while True:
            asked_at = time.monotonic()
            try:
                summary = await runs.summary(run)
                if summary.state.ended or summary.state is RunState.PAUSED:
                    return summary
                await roll_call.take()
            except Unavailable as outage:
                if reachable:
                    note(f"{outage} Still waiting.")
                reachable = False
                await asyncio.sleep(1)
                continue
            if not reachable:
                note("The store is back.")
                roll_call.postpone()
            reachable = True
            progress.show(summary)
            # The slower the store answers, the less it is asked.
            await asyncio.sleep(min(POLL_SECONDS + 10 * (time.monotonic() - asked_at), 5))


def exit_code(summary: Summary) -> int:
    return 0 if summary.state is RunState.COMPLETED else 1


class _RollCall:
    """Says when a service that the run needs has no live replica."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._missing: list[str] = []
        self._due = time.monotonic()

    def postpone(self) -> None:
        self._due = time.monotonic() + ROLL_CALL_SECONDS

    async def take(self) -> None:
        if time.monotonic() < self._due:
            return
        self.postpone()
        live = {owner.service for owner in await self._client.owners() if owner.alive}
        missing = [service for service in SERVICES if service not in live]
        if missing and missing != self._missing:
            note(
                f"No live replica of: {', '.join(missing)}. The run waits for `fanfold up` or"
                " `fanfold serve`."
            )
        elif self._missing and not missing:
            note("Every service has a live replica now.")
        self._missing = missing
