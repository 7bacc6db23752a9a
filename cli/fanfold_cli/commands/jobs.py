"""`apply` and `start`: storing a job, and starting its runs."""

from pathlib import Path

import click

from fanfold.jobs import Runs, read_job
from fanfold_cli import connection, options, output
from fanfold_cli.invocation import command
from fanfold_cli.summary import print_summary
from fanfold_cli.waiting import exit_code, wait_for


@command()
@click.argument("path", metavar="JOB.toml", type=Path)
async def apply(path: Path) -> None:
    """Check a job file and store it. Runs under way keep the version that they began with."""
    job = read_job(path)
    async with connection.store() as client:
        version = await Runs(client).apply(job)
    output.result({"job": job.name, "version": version}, [f"{job.name} is at version {version}."])


@command()
@click.argument("job", type=options.text)
@click.option("--key", metavar="KEY", type=options.text, help="The same key gives the same run.")
@options.params
@options.wait
async def start(job: str, key: str | None, params: dict[str, str], wait: bool) -> int:
    """Start a run of a job that `apply` has stored."""
    async with connection.store() as client:
        runs = Runs(client)
        run = await runs.start(job, key=key, params=params)
        if wait:
            output.note(f"Waiting for run {run}. It goes on if this command is stopped.")
        summary = await (wait_for(client, run) if wait else runs.summary(run))
        await print_summary(runs, summary)
    return exit_code(summary) if wait else 0
