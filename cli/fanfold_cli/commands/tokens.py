"""`token`: who may use the HTTP API and the dashboard."""

import click

from fanfold_cli import connection
from fanfold_cli.arguments import options
from fanfold_cli.display import output
from fanfold_cli.subcommand import command
from fanfold_contracts.jobs.access import Role
from fanfold_jobs import Tokens


@command()
@click.argument("name", type=options.text)
@click.option(
    "--role",
    type=click.Choice([role.value for role in Role]),
    required=True,
    help="A viewer reads, an approver also decides approvals, and an operator does everything.",
)
async def create(name: str, role: str) -> None:
    """Make a token, and print its secret."""
    async with connection.store() as client:
        secret = await Tokens(client).create(name, role)
    output.note("Keep this secret: only its hash is stored, so it cannot be shown again.")
    output.result({"name": name, "role": role, "token": secret}, [secret])


@command()
@click.argument("name", type=options.text)
async def revoke(name: str) -> None:
    """Make a token stop working."""
    async with connection.store() as client:
        await Tokens(client).revoke(name)
    output.result({"name": name, "revoked": True}, [f"The token {name} is revoked."])


@command()
async def listed() -> None:
    """List the tokens, the revoked ones too."""
    async with connection.store() as client:
        found = await Tokens(client).listed()
    rows = [
        [each.name, each.role, *map(output.local_time, [each.created_at, each.revoked_at])]
        for each in found
    ]
    headings = ["NAME", "ROLE", "CREATED", "REVOKED"]
    output.listing(found, headings, rows, "There are no tokens.")


@click.group(commands={"create": create, "revoke": revoke, "list": listed})
@options.common
def token() -> None:
    """Create, revoke or list the named tokens of the HTTP API and the dashboard."""
