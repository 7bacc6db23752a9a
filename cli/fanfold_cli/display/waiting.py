"""Waiting for a run to end."""

import asyncio
import time

from fanfold import Client
from fanfold_cli.display import approval
from fanfold_cli.display.output import note
from fanfold_cli.display.progress import RunProgress
from fanfold_cli.display.summary import APPROVALS_NAMED, print_summary
from fanfold_contracts.engine.errors import Unavailable
from fanfold_contracts.jobs.ledger import Summary
from fanfold_contracts.jobs.states import RunState
from fanfold_jobs import Approvals, Runs

POLL_SECONDS = 0.2
APPROVAL_SECONDS = 1
WARNING_SECONDS = 3


async def wait_for(client: Client, run: str, *, name_approvals: bool = True) -> Summary:
    """Show progress until the run has ended or paused, through any outage of the store."""
    runs, warnings, reachable = Runs(client), _ReplicaWarnings(), True
    approvals = _OpenApprovals(client, run)
    with RunProgress() as progress:
        while True:
            asked_at = time.monotonic()
            try:
                summary = await runs.summary(run)
                if summary.state.ended or summary.state is RunState.PAUSED:
                    return summary
                warnings.show(summary.warnings)
                if name_approvals:
                    await approvals.name_new()
            except Unavailable as outage:
                if reachable:
                    note(f"{outage} Still waiting.")
                reachable = False
                await asyncio.sleep(1)
                continue
            if not reachable:
                note("The store is back.")
                warnings.postpone()
            reachable = True
            progress.show(summary)
            # The slower the store answers, the less it is asked.
            await asyncio.sleep(min(POLL_SECONDS + 10 * (time.monotonic() - asked_at), 5))


async def show_run(client: Client, run: str, wait: bool, **fields: object) -> int:
    """Print the run's summary, with `wait` once it has ended or paused. Return the exit code."""
    summary = await (wait_for(client, run) if wait else Runs(client).summary(run))
    await print_summary(client, summary, **fields)
    return exit_code(summary) if wait else 0


def exit_code(summary: Summary) -> int:
    return 0 if summary.state is RunState.COMPLETED else 1


class _OpenApprovals:
    """Names a run's oldest open approvals, each once. One may be open while other orders go out."""

    def __init__(self, client: Client, run: str) -> None:
        self._approvals, self._run = Approvals(client), run
        self._named: set[str] = set()
        self._due = time.monotonic()

    async def name_new(self) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + APPROVAL_SECONDS
        oldest = await self._approvals.listed(run=self._run, limit=APPROVALS_NAMED)
        new = [each for each in oldest if each.id not in self._named]
        for each in new:
            note(approval.waiting_line(each))
        if new and not self._named:
            note("`fanfold approvals` lists all that are open, with sample documents.")
        self._named = {each.id for each in oldest}


class _ReplicaWarnings:
    """Prints what keeps the replicas from working on the run, once each, and when it is over."""

    def __init__(self) -> None:
        self._said: list[str] = []
        self._due = time.monotonic()

    def postpone(self) -> None:
        self._due = time.monotonic() + WARNING_SECONDS

    def show(self, warnings: list[str]) -> None:
        if time.monotonic() < self._due:
            return
        self.postpone()
        for warning in warnings:
            if warning not in self._said:
                note(warning)
        if self._said and not warnings:
            note("Every service has a live replica now, and none reports trouble.")
        self._said = warnings
