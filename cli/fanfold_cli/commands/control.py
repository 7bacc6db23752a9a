"""`pause`, `resume`, `cancel`, `retry` and `resolve`: steering a run, or a root instance."""

import click
import msgspec

from fanfold import Client
from fanfold.jobs import Runs
from fanfold_cli import connection, instance, options, output
from fanfold_cli.actor import actor
from fanfold_cli.invocation import command
from fanfold_cli.roll_call import RollCall
from fanfold_cli.summary import in_words, print_summary
from fanfold_cli.waiting import exit_code, wait_for
from fanfold_contracts.errors import UsageError

_run = click.argument("run", type=options.text)
_root = click.argument("run", metavar="RUN|INSTANCE", type=options.text)
_latest = click.option(
    "--latest",
    is_flag=True,
    help="Use the job as applied now for what is not yet sent, and ask for its approvals again.",
)


@command()
@_root
async def pause(run: str) -> int:
    """Hold a run, or a root instance, until `resume`. The calls that are open finish."""
    async with connection.store() as client:
        if found := await instance.unless_a_run(client, run):
            return await instance.steer(client, found, client.pause)
        runs = Runs(client)
        await runs.pause(run, by=actor())
        await print_summary(client, await runs.summary(run))
    return 0


@command()
@_root
@_latest
@options.wait
async def resume(run: str, latest: bool, wait: bool) -> int:
    """Let a paused run, or root instance, go on."""
    async with connection.store() as client:
        if found := await instance.unless_a_run(client, run):
            if latest:
                raise UsageError(f"--latest is for a job's run, which {run} is not.")
            return await instance.steer(client, found, client.resume, wait)
        await Runs(client).resume(run, by=actor(), latest=latest)
        return await _follow(client, run, wait)


@command()
@_root
@options.wait
async def cancel(run: str, wait: bool) -> int:
    """End a run. What has not gone out is cancelled, and a record in doubt is unknown.

    A root instance and its children meet `Cancelled`, and may undo their steps before they end.
    """
    async with connection.store() as client:
        if found := await instance.unless_a_run(client, run):
            return await instance.steer(client, found, client.cancel, wait)
        await Runs(client).cancel(run, by=actor())
        return await _follow(client, run, wait)


@command()
@_run
@click.option("--unknown", is_flag=True, help="Also the unknown records, which may arrive twice.")
@click.option("--cancelled", is_flag=True, help="Also the cancelled records and orders.")
@click.option("--only", metavar="KEY", type=options.text, help="Only this customer's record.")
@_latest
@options.wait
async def retry(
    run: str, unknown: bool, cancelled: bool, only: str | None, latest: bool, wait: bool
) -> int:
    """Take up again an ended run's failed records, and the orders that could not be loaded."""
    async with connection.store() as client:
        taken = await Runs(client).retry(
            run, by=actor(), unknown=unknown, cancelled=cancelled, only=only, latest=latest
        )
        if taken:
            output.note(f"Records and orders taken up again: {taken:,}.")
        else:
            chosen = ["failed", *["unknown"] * unknown, *["cancelled"] * cancelled]
            whose = "no record" if only is None else f"no record of {only!r}"
            output.note(f"Nothing to retry: {whose} is {' or '.join(chosen)}.")
        return await _follow(client, run, wait, retried=taken)


@command()
@_run
@click.option("--only", metavar="KEY", type=options.text, required=True, help="The customer.")
@click.option(
    "--as", "state", type=click.Choice(["sent", "failed"]), required=True, help="What happened."
)
@click.option(
    "--order", metavar="KEY", type=options.text, help="Its order, if the customer is in several."
)
async def resolve(run: str, only: str, state: str, order: str | None) -> None:
    """Settle an unknown record, once the delivery system has told you what became of it."""
    async with connection.store() as client:
        runs = Runs(client)
        await runs.resolve(run, by=actor(), only=only, sent=state == "sent", order=order)
        output.note(f"The record of {only!r} now counts as {state}.")
        await print_summary(client, await runs.summary(run))


async def _follow(client: Client, run: str, wait: bool, **fields: int) -> int:
    summary = await (wait_for(client, run) if wait else Runs(client).summary(run))
    output.result({**msgspec.to_builtins(summary), **fields}, await in_words(client, summary))
    if wait:
        return exit_code(summary)
    if not summary.state.ended:
        await RollCall(client).take()
    return 0
