"""`show`: the document that one record was sent."""

from collections.abc import Iterator
from pathlib import Path

import click

from fanfold_cli import connection
from fanfold_cli.arguments import options
from fanfold_cli.display import output
from fanfold_cli.subcommand import command
from fanfold_contracts.jobs.documents import RecordedDocument
from fanfold_jobs import Runs
from fanfold_jobs.storage import content


@command()
@click.argument("run", type=options.text)
@click.argument("customer", metavar="KEY", type=options.text)
@click.option("--order", metavar="KEY", type=options.text, help="If the customer is in several.")
@options.out("Write the very bytes that left, and each file within them, to DIR.")
async def show(run: str, customer: str, order: str | None, out: Path | None) -> None:
    """Show what a customer was sent in a run: to whom, when, and by which version of the job.

    With --json, the body and the files are in Base64.
    """
    async with connection.store() as client:
        found = await Runs(client).document(run, customer, order)
    written = content.write(found, out) if out else []
    output.result(found, [*_lines(found), *(f"Wrote {path}" for path in written)])


def _lines(found: RecordedDocument) -> Iterator[str]:
    version = "" if found.version is None else f", version {found.version}"
    facts = [
        ("Customer", found.customer + (f" of order {found.order}" if found.order else "")),
        ("Recipient", found.recipient),
        ("State", f"{found.state} {output.local_time(found.time)}".strip()),
        ("Job", found.job + version),
        ("Body", found.body and f"{found.content_type}, {len(found.body):,} bytes"),
        *(("File", f"{it.name}, {len(it.content):,} bytes") for it in found.files),
    ]
    yield from (f"{name + ':':<11}{value}" for name, value in facts if value)
    yield from (f"  | {line}" for line in (found.text or "").splitlines())
