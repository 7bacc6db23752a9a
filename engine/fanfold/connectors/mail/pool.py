"""A bounded number of connections to mail servers, each kept while there is more to send."""

import asyncio
from contextlib import suppress

from fanfold.connectors.mail.connection import Callbacks, ConnectionLost, SmtpConnection
from fanfold.connectors.mail.envelope import Envelope
from fanfold.connectors.mail.server import SmtpServer

IDLE_SECONDS = 5.0
_NO_CALLBACKS = Callbacks()


class SmtpPool:
    """Sends each message on an idle connection to its server, or on a new one."""

    def __init__(self, size: int, *, reuse: bool = True) -> None:
        self._slots = asyncio.Semaphore(size)
        self._idle: dict[SmtpConnection, asyncio.TimerHandle] = {}
        self._quitting: set[asyncio.Task[None]] = set()
        self._keeps_connections = reuse

    async def send(
        self,
        server: SmtpServer,
        envelope: Envelope,
        timeout: float,
        callbacks: Callbacks = _NO_CALLBACKS,
    ) -> str:
        """One try. Returns the receiver's id, or raises one of the outcomes."""
        async with self._slots:
            if kept := self._take_idle():
                if (kept.server, kept.timeout) == (server, timeout):
                    # Servers drop a connection that has been idle or has carried many messages.
                    with suppress(ConnectionLost):
                        return await self._send_on(kept, envelope, callbacks)
                else:
                    await kept.quit()
            return await self._send_on(SmtpConnection(server, timeout), envelope, callbacks)

    async def _send_on(
        self, connection: SmtpConnection, envelope: Envelope, callbacks: Callbacks
    ) -> str:
        connection.callbacks = callbacks
        try:
            if not connection.reusable:
                await connection.open()
            return await connection.send(envelope)
        finally:
            if connection.reusable and self._keeps_connections:
                loop = asyncio.get_running_loop()
                self._idle[connection] = loop.call_later(IDLE_SECONDS, self._retire, connection)
            elif connection.reusable:
                self._quit(connection)
            else:
                connection.abort()

    def _take_idle(self) -> SmtpConnection | None:
        """The connection used last, so that surplus ones stay idle and are closed."""
        if not self._idle:
            return None
        connection, timer = self._idle.popitem()
        timer.cancel()
        return connection

    def _retire(self, connection: SmtpConnection) -> None:
        self._idle.pop(connection).cancel()
        self._quit(connection)

    def _quit(self, connection: SmtpConnection) -> None:
        self._quitting.add(task := asyncio.create_task(connection.quit()))
        task.add_done_callback(self._quitting.discard)

    async def close(self) -> None:
        self._keeps_connections = False
        for connection in list(self._idle):
            self._retire(connection)
        await asyncio.gather(*self._quitting)
