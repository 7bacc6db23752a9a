"""`demo`: a whole run, checked at the receiving end."""

import click
import msgspec

from fanfold.jobs import Runs
from fanfold_cli import output, supervisor
from fanfold_cli.demo import stage
from fanfold_cli.demo.comparison import Accepted, compare
from fanfold_cli.invocation import command
from fanfold_cli.summary import describe
from fanfold_cli.text import counted
from fanfold_cli.waiting import exit_code, wait_for
from fanfold_contracts.states import RecordState


@command()
@click.option(
    "--records",
    metavar="N",
    type=click.IntRange(0, 10_000_000),
    default=10_000,
    help="How many customers to send to. [10000]",
)
async def demo(records: int) -> int:
    """Send a whole run to built-in stand-in systems, and compare the ledger with what arrived.

    Nothing leaves this machine, and the demo's data is removed afterwards.
    """
    async with stage.stand_ins(records) as address, stage.scratch_store() as client:
        runs, job = Runs(client), stage.job_for(address)
        await runs.apply(job)
        async with supervisor.services(client):
            output.note(
                f"Sending to {counted(records, 'customer')}, with a CMS lookup for each."
                " The delivery system is busy now and then."
            )
            summary = await wait_for(client, await runs.start(job.name))
        sent = [
            Accepted(record.order, record.customer, record.receiver_id)
            async for record in runs.records(summary.id, state=RecordState.SENT)
        ]
        comparison = compare(records, sent, await stage.accepted_at(address))
        lines = [*describe(summary, await runs.problems(summary.id)), comparison.describe()]
    document = {**msgspec.to_builtins(summary), **msgspec.to_builtins(comparison)}
    output.result({**document, "matches": comparison.matches}, lines)
    return exit_code(summary) if comparison.matches else 1
