"""The private servers of one home, used together."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fanfold_cli.local.postgres import Postgres
from fanfold_cli.local.rabbitmq import RabbitMQ
from fanfold_cli.local.server import LocalServer
from fanfold_contracts.engine.errors import FanfoldError

log = logging.getLogger(__name__)


class LocalServers:
    def __init__(self, home: Path, *, broker: bool = True) -> None:
        self.postgres = Postgres(home / "postgresql")
        self.rabbitmq = RabbitMQ(home / "rabbitmq")
        self._wanted: list[LocalServer] = (
            [self.postgres, self.rabbitmq] if broker else [self.postgres]
        )

    async def start(self) -> None:
        # In turn, so that an installation is tried once. PostgreSQL adds under a second.
        for server in self._wanted:
            await server.start()

    async def stop(self) -> None:
        await asyncio.gather(*(server.stop() for server in self._wanted))

    @asynccontextmanager
    async def in_use(self) -> AsyncIterator[None]:
        """Keep the servers up for the length of a block, starting again any that crashes."""
        try:
            await self.start()
            reviving = asyncio.create_task(self._revive())
            try:
                yield
            finally:
                reviving.cancel()
                await asyncio.wait([reviving])
        finally:
            await self.stop()

    async def _revive(self) -> None:
        pause = 1
        while True:
            await asyncio.sleep(pause)
            try:
                for server in self._wanted:
                    if not server.running:
                        log.warning("The local %s has stopped; starting it again.", server.name)
                        await server.start()
                pause = 1
            except (FanfoldError, OSError) as problem:
                log.warning("%s", problem)
                pause = 30
