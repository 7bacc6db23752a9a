"""`instances`: how the instances of users' own workflows stand."""

import click

from fanfold_cli import connection
from fanfold_cli.arguments import options
from fanfold_cli.display import output
from fanfold_cli.instance import state_of
from fanfold_cli.subcommand import command
from fanfold_contracts.engine.instances import STATES
from fanfold_jobs import Instances


@command()
@click.option("--service", metavar="NAME", type=options.text, help="Only this service's.")
@click.option("--state", type=click.Choice(STATES), help="Only those in this state.")
@options.limit(50)
async def instances(service: str | None, state: str | None, limit: int) -> None:
    """List the parked instances, each with its reason, and then the newest roots."""
    async with connection.store() as client:
        found = await Instances(client).listed(service=service, state=state, limit=limit)
    headings = ["INSTANCE", "SERVICE", "WORKFLOW", "STARTED", "STATE", "WAITS FOR", "REASON"]
    rows = [
        [
            *(each.id, each.service, each.workflow, output.local_time(each.started_at)),
            *(state_of(each), ", ".join(each.waiting_for), each.error or ""),
        ]
        for each in found
    ]
    output.result(found, output.table(headings, rows) if rows else ["There is no such instance."])
