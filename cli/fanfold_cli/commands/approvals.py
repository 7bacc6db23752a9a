"""`approvals`, `approve` and `reject`: what waits for a person."""

from collections.abc import Iterator

import click

from fanfold_cli import connection
from fanfold_cli.arguments import options
from fanfold_cli.arguments.actor import actor
from fanfold_cli.commands import instances
from fanfold_cli.display import approval, output
from fanfold_cli.subcommand import command
from fanfold_contracts.jobs.approvals import Approval
from fanfold_jobs import Approvals, Runs

PAGE = 100

_id = click.argument("approval_id", metavar="ID", type=options.text)
_note = click.option("--note", metavar="TEXT", type=options.text, help="Why, for the audit.")


@command()
@click.option(
    "--run", metavar="RUN", type=options.text, help="Only this run's, or root instance's."
)
async def approvals(run: str | None) -> None:
    """List the open approvals, oldest first, each with its question or its sample documents."""
    found: list[Approval] = []
    async with connection.store() as client:
        if run is not None:
            # A mistyped id is refused, lest it read as nothing to approve.
            await instances.find_unless_run(client, run)
        while page := await Approvals(client).listed(
            run=run, limit=PAGE, after=found[-1].id if found else None
        ):
            found += page
    output.result(found, _listed(found) if found else ["No approval is open."])


@command()
@_id
@_note
async def approve(approval_id: str, note: str | None) -> None:
    """Grant an open approval. A job's records then go out."""
    await _decide(approval_id, True, note)


@command()
@_id
@_note
async def reject(approval_id: str, note: str | None) -> None:
    """Refuse an open approval. A job's records are then cancelled."""
    await _decide(approval_id, False, note)


def _listed(found: list[Approval]) -> Iterator[str]:
    for each in found:
        yield from approval.detail_lines(each)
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
        if decided.job:
            for warning in (await Runs(client).summary(decided.run)).warnings:
                output.note(warning)
        else:
            await instances.note_if_unserved(client, (await client.inspect(decided.run)).service)
