"""`runs` and `status`: how runs stand."""

import click

from fanfold_cli import connection
from fanfold_cli.arguments import options
from fanfold_cli.display import output
from fanfold_cli.display.waiting import show_run
from fanfold_cli.subcommand import command
from fanfold_contracts.jobs.ledger import RecordCounts
from fanfold_jobs import Runs

COUNTS = RecordCounts.__struct_fields__


@command()
@options.limit(20)
async def runs(limit: int) -> None:
    """List the latest runs, newest first."""
    async with connection.store() as client:
        found = await Runs(client).recent(limit=limit)
    headings = ["RUN", "JOB", "STARTED", "STATE", *map(str.upper, COUNTS)]
    rows = [
        [run.id, run.job, output.local_time(run.started_at), run.state]
        + [getattr(run, count) for count in COUNTS]
        for run in found
    ]
    output.listing(found, headings, rows, "There are no runs yet.")


@command()
@click.argument("run", type=options.text)
@options.wait
async def status(run: str, wait: bool) -> int:
    """Show how a run stands."""
    async with connection.store() as client:
        return await show_run(client, run, wait)
