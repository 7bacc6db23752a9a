"""`approvals`, `approve` and `reject`: what waits for a person."""

from collections.abc import Iterator

import click

from fanfold.jobs import Approvals, Runs
from fanfold_cli import approval, connection, options, output
from fanfold_cli.actor import actor
from fanfold_cli.invocation import command
from fanfold_cli.roll_call import RollCall
from fanfold_contracts.oversight import Approval

PAGE = 100

_id = click.argument("approval_id", metavar="ID", type=options.text)
_note = click.option("--note", metavar="TEXT", type=options.text, help="Why, for the run's audit.")


@command()
@click.option("--run", metavar="RUN", type=options.text, help="Only this run's.")
async def approvals(run: str | None) -> None:
    """List the open approvals, oldest first, each with its total and sample documents."""
    found: list[Approval] = []
    async with connection.store() as client:
        if run is not None:
            # A mistyped id is refused, lest it read as nothing to approve.
            await Runs(client).summary(run)
        while page := await Approvals(client).listed(
            run=run, limit=PAGE, after=found[-1].id if found else None
        ):
            found += page
    output.result(found, _listed(found) if found else ["No approval is open."])


@command()
@_id
@_note
async def approve(approval_id: str, note: str | None) -> None:
    """Let the records of an open approval go out."""
    await _decide(approval_id, True, note)


@command()
@_id
@_note
async def reject(approval_id: str, note: str | None) -> None:
    """Refuse an open approval, which cancels its records."""
    await _decide(approval_id, False, note)


def _listed(found: list[Approval]) -> Iterator[str]:
    for each in found:
        yield from approval.in_full(each)
        yield ""
    one = found[0].id if len(found) == 1 else "ID"
    yield f"To decide: fanfold approve {one}, or fanfold reject {one}"


async def _decide(approval_id: str, approve: bool, note: str | None) -> None:
    async with connection.store() as client:
        # `approvers` names tokens, and whoever has the store's URL could make any of them.
        decided = await Approvals(client).decide(
            approval_id, approve=approve, by=actor(), note=note, check_approvers=False
        )
        output.result(decided, [f"{decided.state.capitalize()}: {approval.subject(decided)}."])
        await RollCall(client).take()
