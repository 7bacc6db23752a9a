"""`run` and `up`: everything on this machine."""

import asyncio
import secrets
from pathlib import Path

import click

from fanfold.jobs import Runs, check_secrets, read_job
from fanfold_cli import connection, options, supervisor
from fanfold_cli.invocation import command
from fanfold_cli.output import note
from fanfold_cli.summary import print_summary
from fanfold_cli.waiting import exit_code, wait_for

# Marks the runs that `run` began, so that it never takes over one that somebody else started.
KEY_PREFIX = "local:"


@command()
@click.argument("path", metavar="JOB.toml", type=Path)
@options.params
async def run(path: Path, params: dict[str, str]) -> int:
    """Run a job file once, with the three services as local processes, and wait for the end.

    After an interruption, the same command goes on with that run.
    """
    job = read_job(path)
    check_secrets(job)
    async with connection.migrated_store() as client:
        runs = Runs(client)
        await runs.apply(job)
        # Asked before the services start: if they finished it first, another run would begin.
        run = await runs.unfinished(job.name, key_prefix=KEY_PREFIX, params=params)
        async with supervisor.services(client):
            if run:
                note(f"Going on with run {run}, with the job as it was when that began.")
            else:
                key = KEY_PREFIX + secrets.token_hex(8)
                run = await runs.start(job.name, key=key, params=params)
                note(f"Started run {run}.")
            try:
                summary = await wait_for(client, run)
            except asyncio.CancelledError:
                note("Finishing the calls under way. The same command goes on with this run.")
                raise
        await print_summary(runs, summary)
    return exit_code(summary)


@command(until_stopped=True)
async def up() -> None:
    """Keep the servers and the three services up until Ctrl-C."""
    async with connection.migrated_store() as client, supervisor.services(client, "info"):
        note("Fanfold is up. In another terminal: fanfold apply JOB.toml, then fanfold start JOB.")
        try:
            await asyncio.Event().wait()
        finally:
            note("Stopping.")
