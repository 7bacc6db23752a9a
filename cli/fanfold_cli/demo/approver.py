"""The demo's approval: shown, left to a person for a moment, and then given."""

import asyncio
import time
from contextlib import suppress

from fanfold import Client
from fanfold_cli.display import approval
from fanfold_cli.display.output import note, stderr
from fanfold_cli.display.text import one_line
from fanfold_contracts.engine.errors import Unavailable, UsageError
from fanfold_contracts.jobs.approvals import Approval
from fanfold_jobs import Approvals

NAME = "demo"
POLL_SECONDS = 0.2
WATCHED_SECONDS, UNWATCHED_SECONDS = 10, 2


async def approve_each(client: Client, run: str) -> None:
    """See to each approval that the run asks for, until cancelled."""
    approvals = Approvals(client)
    while True:
        with suppress(Unavailable):
            for asked in await approvals.listed(run=run):
                await _approve_after_delay(approvals, asked)
        await asyncio.sleep(POLL_SECONDS)


async def _approve_after_delay(approvals: Approvals, asked: Approval) -> None:
    seconds = WATCHED_SECONDS if stderr.is_interactive else UNWATCHED_SECONDS
    note(f"An approval is wanted: {approval.subject(asked)}.")
    for sample in asked.samples[:1]:
        note("\n".join(map(one_line, approval.sample_lines(sample))))
    note(f"Decide it on the dashboard, or the demo approves it in {seconds} seconds.")
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if asked.id not in {each.id for each in await approvals.listed(run=asked.run)}:
            break
        await asyncio.sleep(POLL_SECONDS)
    else:
        # Refused if a person has decided it at the last moment.
        with suppress(UsageError):
            await approvals.decide(asked.id, approve=True, by=NAME, check_approvers=False)
    for each in await approvals.listed(run=asked.run, waiting=False):
        if each.id == asked.id:
            by = "the demo" if each.decided_by == NAME else each.decided_by
            note(each.state.capitalize() + (f" by {by}." if by else "."))
