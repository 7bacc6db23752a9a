"""`dead-letters`: messages that could not be handled."""

import click

from fanfold.broker import dead_letters as queue
from fanfold_cli import connection
from fanfold_cli.display import output
from fanfold_cli.subcommand import command
from fanfold_contracts.engine.errors import UsageError

EVERY = "all"


@command()
@click.option("--replay", metavar="ID", multiple=True, help="Send it to its queue again; or all.")
@click.option("--discard", metavar="ID", multiple=True, help="Delete it for good; or all.")
async def dead_letters(replay: tuple[str, ...], discard: tuple[str, ...]) -> int:
    """List the oldest 10,000 messages that could not be handled, each with its reason."""
    if replay and discard:
        raise UsageError("Give --replay or --discard, not both.")
    ids = set(replay or discard)
    async with connection.servers(broker=True) as settings:
        if not ids:
            _list(await queue.read(settings))
            return 0
        removed, kept = await queue.remove(
            settings, None if EVERY in ids else ids, replay=bool(replay)
        )
    missing = sorted(ids - {EVERY} - {letter.id for letter in removed + kept})
    verb = "replayed" if replay else "discarded"
    output.result(
        {verb: removed, "kept": kept, "missing": missing},
        [f"{len(removed):,} {verb}."]
        + [f"{letter.id} stays, since its queue {letter.queue} is gone." for letter in kept]
        + [f"There is no dead letter {each}." for each in missing],
    )
    return 1 if kept or missing else 0


def _list(letters: list[queue.DeadLetter]) -> None:
    rows: list[output.Row] = [
        [letter.id, letter.queue, letter.type or "", letter.bytes, letter.reason]
        for letter in letters
    ]
    headings = ["ID", "QUEUE", "TYPE", "BYTES", "REASON"]
    output.listing(letters, headings, rows, "There are no dead letters.")
