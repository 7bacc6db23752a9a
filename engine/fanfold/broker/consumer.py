"""A service's consuming connection. It never publishes, so an alarm does not stop its acks."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar, cast

from aio_pika import Connection
from aio_pika.abc import AbstractChannel
from aiormq import Channel as RawChannel
from aiormq.abc import DeliveredMessage

from fanfold.broker import topology
from fanfold.broker.connection import (
    ANSWER_SECONDS,
    WATCH_SECONDS,
    connected,
    ignoring_failures,
)
from fanfold.broker.incoming import IncomingMessage
from fanfold_contracts.engine.messages import reply_queue, start_queue

REPLY_PREFETCH = 500
REDECLARE_SECONDS = 5

T = TypeVar("T")


class Consumer:
    """Reads a service's two queues, and reconnects when the connection is lost."""

    def __init__(
        self,
        url: str,
        namespace: str,
        service: str,
        prefetch: int,
        take: Callable[[IncomingMessage], None],
    ) -> None:
        self._url = url
        self._namespace = namespace
        self._service = service
        self._prefetch = prefetch
        self._take = take
        self._control: AbstractChannel | None = None
        self._consumers: list[tuple[RawChannel, str]] = []
        self._stopped = False

    @property
    def connected(self) -> bool:
        return self._control is not None and not self._control.is_closed

    async def consume(self) -> None:
        """Consume until anything is amiss. Starting over mends every kind of trouble alike."""
        if self._stopped:
            return
        async with connected(self._url, f"{self._namespace} {self._service} in") as connection:
            async with asyncio.timeout(ANSWER_SECONDS):
                control = await connection.channel(publisher_confirms=False)
                await topology.declare(control, self._namespace, self._service)
                starts = start_queue(self._namespace, self._service)
                replies = reply_queue(self._namespace, self._service)
                self._consumers = [
                    await self._subscribe(connection, starts, self._prefetch),
                    await self._subscribe(connection, replies, REPLY_PREFETCH),
                ]
            self._control = control
            try:
                await self._watch(control)
            finally:
                self._control = None

    async def stop(self) -> None:
        """Take no more messages, but stay connected for the acks of those taken."""
        self._stopped = True
        consumers, self._consumers = self._consumers, []
        with ignoring_failures():
            for channel, tag in consumers:
                await channel.basic_cancel(tag, nowait=True)

    async def waiting_starts(self, service: str) -> int | None:
        """How many starts wait in a service's queue, if the broker will say."""
        return await self._ask(lambda channel: topology.declare(channel, self._namespace, service))

    async def dead_letters(self) -> int | None:
        queue = await self._ask(lambda it: topology.declare_dead_letters(it, self._namespace))
        return None if queue is None else queue.declaration_result.message_count

    async def _ask(self, question: Callable[[AbstractChannel], Awaitable[T]]) -> T | None:
        if self._control is not None:
            with ignoring_failures():
                async with asyncio.timeout(ANSWER_SECONDS):
                    return await question(self._control)
        return None

    async def _subscribe(
        self, connection: Connection, queue: str, prefetch: int
    ) -> tuple[RawChannel, str]:
        async def arrived(message: DeliveredMessage) -> None:
            if not self._stopped:
                self._take(IncomingMessage(message, queue))

        channel = await connection.channel(publisher_confirms=False)
        await channel.set_qos(prefetch_count=prefetch)
        # Below aio-pika's own message class, which drops a message with odd properties unsettled.
        raw = cast(RawChannel, await channel.get_underlay_channel())
        subscription = await raw.basic_consume(queue, arrived)
        return raw, str(subscription.consumer_tag)

    async def _watch(self, control: AbstractChannel) -> None:
        while True:
            for _ in range(round(REDECLARE_SECONDS / WATCH_SECONDS)):
                await asyncio.sleep(WATCH_SECONDS)
                if control.is_closed or any(channel.is_closed for channel, _ in self._consumers):
                    raise ConnectionError("the connection was lost")
                if any(tag not in channel.consumers for channel, tag in self._consumers):
                    raise ConnectionError("a queue was deleted or became unavailable")
            # This restores a deleted exchange or binding, and notices a silent broker.
            async with asyncio.timeout(ANSWER_SECONDS):
                await topology.declare(control, self._namespace, self._service)
