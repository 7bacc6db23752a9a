"""The three services as local processes, kept up for the length of a block."""

import asyncio
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

from fanfold import Client
from fanfold_cli.display.output import note
from fanfold_cli.processes.service_process import SERVICES, ServiceProcess
from fanfold_contracts.engine.errors import FanfoldError, Unavailable

START_SECONDS = 120
# An address that means "every interface" is not one to browse to.
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}
# A service that ends this many times in a row, each time this soon, is not going to stay up.
MAX_QUICK_EXITS, QUICK_EXIT_SECONDS = 5, 30


@asynccontextmanager
async def services(
    client: Client, log_level: str = "warning"
) -> AsyncIterator[Mapping[str, ServiceProcess]]:
    """Enter once all three are live, with each service's present replica.

    The block is broken off if one cannot be kept up.
    """
    replicas: dict[str, ServiceProcess] = {}
    try:
        for service in SERVICES:
            replicas[service] = ServiceProcess(service, log_level)
        await _until_live(client, list(replicas.values()))
        try:
            async with asyncio.TaskGroup() as group:
                watches = [
                    group.create_task(_restart_on_exit(replicas, s, log_level)) for s in SERVICES
                ]
                yield replicas
                for watch in watches:
                    watch.cancel()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
    finally:
        await asyncio.gather(*(replica.stop() for replica in replicas.values()))


async def _until_live(client: Client, waiting: list[ServiceProcess]) -> None:
    while waiting:
        await asyncio.sleep(0.1)
        with suppress(Unavailable):
            # A service enters its owner row only once it has reached both servers.
            live = {(owner.service, owner.pid) for owner in await client.owners() if owner.alive}
            waiting = [each for each in waiting if (each.service, each.pid) not in live]
        for replica in waiting:
            if replica.ended:
                raise FanfoldError(
                    f"The {replica.service} service could not start: {replica.exit_reason}"
                )
            if replica.age > START_SECONDS:
                raise FanfoldError(
                    f"The {replica.service} service was not ready after {START_SECONDS} seconds."
                )


async def _restart_on_exit(
    replicas: dict[str, ServiceProcess], service: str, log_level: str
) -> None:
    quick_exits = 0
    while True:
        await asyncio.sleep(0.2)
        replica = replicas[service]
        if not replica.ended:
            continue
        quick_exits = quick_exits + 1 if replica.age < QUICK_EXIT_SECONDS else 0
        if quick_exits == MAX_QUICK_EXITS:
            raise FanfoldError(f"The {service} service does not stay up: {replica.exit_reason}")
        note(f"The {service} service ended, and is being started again. {replica.exit_reason}")
        await replica.stop()
        replicas[service] = ServiceProcess(service, log_level)


async def sign_in_link(client: Client, management: ServiceProcess, secret: str) -> str | None:
    """The dashboard's link, or None until it is live. Browsers send a fragment to no server."""
    for owner in await client.owners():
        if owner.alive and (owner.host, owner.pid) == (socket.gethostname(), management.pid):
            host, _, port = owner.http.rpartition(":")
            return f"http://{_LOOPBACK.get(host, host)}:{port}/#token={secret}"
    return None
