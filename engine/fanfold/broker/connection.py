"""One AMQP connection that can always be closed, even when the broker has stopped reading."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import lru_cache
from typing import Any

from aio_pika import Connection
from aiormq.connection import TCPTransportFactory, TLSTransportFactory, TransportFactory
from aiormq.exceptions import AMQPError
from pamqp.exceptions import PAMQPException
from yarl import URL

from fanfold.base import transports
from fanfold.broker import undecodable_properties
from fanfold_contracts.engine import tls
from fanfold_contracts.engine.errors import Unavailable, UsageError
from fanfold_contracts.engine.hosts import Hosts, urls_by_host

CONNECT_SECONDS = 5
ANSWER_SECONDS = 10
WATCH_SECONDS = 0.25
CLOSE_SECONDS = 0.5
HEARTBEAT_SECONDS = 10

# aiormq raises RuntimeError for a connection that has closed, and the last two for one cut short.
_FAILURES = (AMQPError, PAMQPException, OSError, RuntimeError, EOFError, StopAsyncIteration)


class _Abortable(TransportFactory):
    writer: asyncio.StreamWriter | None = None

    async def create(
        self, url: URL, **kwargs: Any
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        factory = TLSTransportFactory() if url.scheme == "amqps" else TCPTransportFactory()
        reader, self.writer = await factory.create(url, **kwargs)
        return reader, self.writer


class _HostFailed(Exception):
    """The text is a host's address and what went wrong there."""


@lru_cache(maxsize=16)
def _hosts_of(url: str) -> Hosts:
    """All of a process's connections share what one of them has learnt."""
    return Hosts(urls_by_host(url))


@asynccontextmanager
async def connected(url: str, name: str) -> AsyncIterator[Connection]:
    """Connect to the first host that answers.

    Any failure of the connection, on the way in or inside the block, raises `Unavailable`.
    """
    undecodable_properties.tolerate()
    hosts, troubles, entered = _hosts_of(url), [], False
    for each in hosts.urls:
        try:
            with hosts.trying(each):
                async with _connected_to(URL(each), name) as connection:
                    entered = True
                    yield connection
                    return
        except _HostFailed as failure:
            troubles.append(f"at {failure}")
            if entered:
                break
    raise Unavailable(f"Cannot use RabbitMQ {'; '.join(troubles)}.")


@asynccontextmanager
async def _connected_to(given: URL, name: str) -> AsyncIterator[Connection]:
    if given.scheme == "amqp" and "cafile" in given.query:
        raise UsageError("FANFOLD_BROKER_URL names a cafile, but only amqps:// uses TLS.")
    connection = Connection(
        given.with_query({"heartbeat": str(HEARTBEAT_SECONDS), "name": name, **given.query})
    )
    socket = connection.kwargs["transport_factory"] = _Abortable()
    try:
        await connection.connect(timeout=CONNECT_SECONDS)
        yield connection
    except BaseException as failure:
        if not _is_failure(failure):
            raise
        words = str(failure.args[-1] if failure.args else "no answer").rstrip(".")
        if given.scheme == "amqps":
            words = tls.trouble(failure) or words
        place = f"{given.host}:{given.explicit_port or (5671 if given.scheme == 'amqps' else 5672)}"
        raise _HostFailed(f"{place}: {words}") from None
    finally:
        closing = asyncio.create_task(connection.close())
        closing.add_done_callback(lambda task: task.cancelled() or task.exception())
        try:
            await asyncio.wait([closing], timeout=CLOSE_SECONDS)
        finally:
            if socket.writer:
                transports.abort(socket.writer.transport)


@contextmanager
def ignoring_failures() -> Iterator[None]:
    """For a call beside the loop that holds the connection, which will report its loss."""
    try:
        yield
    except BaseException as failure:
        if not _is_failure(failure):
            raise


def _is_failure(error: BaseException) -> bool:
    """aiormq also ends the calls on a lost connection with CancelledError or a bare Exception."""
    if isinstance(error, asyncio.CancelledError):
        task = asyncio.current_task()
        return not (task and task.cancelling())
    return isinstance(error, _FAILURES) or type(error) is Exception


async def is_blocked(connection: Connection) -> bool:
    """Whether the broker has said that an alarm stops it from reading this connection."""
    if connection.transport is None:
        return False
    try:
        async with asyncio.timeout(0):
            await connection.transport.ready()
    except TimeoutError:
        return True
    return False
