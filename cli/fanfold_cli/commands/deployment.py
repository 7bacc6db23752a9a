"""`migrate`, `serve` and `owners`: what a deployment runs, and who is running."""

import click

import fanfold
from fanfold_cli import connection, options, output, tether
from fanfold_cli.apps import load_app
from fanfold_cli.invocation import command
from fanfold_cli.replica import SERVICES


@command()
async def migrate() -> None:
    """Create or upgrade the store's schema. It is safe to repeat, and to run twice at once."""
    async with connection.servers(create=True) as settings:
        await fanfold.migrate(settings)
    output.result(
        {"namespace": settings.namespace}, [f"The schema {settings.namespace} is up to date."]
    )


@command(until_stopped=True)
@click.argument("service", metavar="|".join([*SERVICES, "MODULE:APP"]))
@options.setting("prefetch", "N", "Start messages held unacked.")
@options.setting("lease", "DURATION", "How long others wait for a silent replica.")
@options.setting("heartbeat", "DURATION", "How often children are checked.")
@options.setting("http", "HOST:PORT", "Where the probes, and management's API, listen.")
@click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="info",
    show_default=True,
)
@click.option("--tethered", is_flag=True, hidden=True)
async def serve(service: str, log_level: str, tethered: bool) -> None:
    """Run one replica of a service. On TERM or Ctrl-C it finishes the work in hand and ends."""
    if tethered:
        tether.follow_parent()
    app = load_app(service)
    output.send_logs_to_stderr(app.name, log_level.upper())
    async with connection.servers(broker=True) as settings:
        await fanfold.serve(app, settings)


@command()
async def owners() -> None:
    """List the replicas that the store knows, and how much work each holds."""
    async with connection.store() as client:
        found = await client.owners()
    headings = ["SERVICE", "HOST", "PID", "LEASE", "BROKER", "LOADED", "HTTP", "STARTED"]
    rows: list[list[str | int]] = [
        [
            *(owner.service, owner.host, str(owner.pid), "live" if owner.alive else "expired"),
            *(owner.broker, owner.loaded, owner.http, output.local_time(owner.started_at)),
        ]
        for owner in found
    ]
    output.result(found, output.table(headings, rows) if rows else ["No replica is running."])
