"""A service's publishing connection: every message is mandatory, persistent and confirmed."""

import asyncio
from enum import Enum, auto
from secrets import token_hex
from time import monotonic

from aio_pika import Connection
from aio_pika.abc import AbstractChannel
from aiormq import spec
from aiormq.exceptions import DeliveryError, PublishError

from fanfold.broker import topology
from fanfold.broker.connection import (
    ANSWER_SECONDS,
    WATCH_SECONDS,
    connected,
    ignoring_failures,
    is_blocked,
)
from fanfold.broker.dead_letters import PERSISTENT, as_dead_letter
from fanfold_contracts.engine.messages import Outgoing, dead_letter_queue

# RabbitMQ 3 returns a mandatory message for this address even when it has delivered it.
DIRECT_REPLY_TO = "amq.rabbitmq.reply-to."


class Published(Enum):
    CONFIRMED = auto()
    UNROUTABLE = auto()
    UNCONFIRMED = auto()


class Publisher:
    """Publishes a replica's messages, and says of each whether the broker confirmed it."""

    def __init__(self, url: str, namespace: str, service: str) -> None:
        self._url = url
        self._namespace = namespace
        self._service = service
        self._channel: AbstractChannel | None = None
        self._declared: set[str] = set()
        self._declaring = asyncio.Lock()
        self._dead_lettering = asyncio.Lock()
        self._unconfirmed: dict[object, float] = {}
        self.blocked = False

    @property
    def connected(self) -> bool:
        return self._channel is not None and not self._channel.is_closed

    @property
    def ready(self) -> bool:
        return self.connected and not self.blocked

    async def stay_connected(self) -> None:
        async with connected(self._url, f"{self._namespace} {self._service} out") as connection:
            async with asyncio.timeout(ANSWER_SECONDS):
                channel = await connection.channel(on_return_raises=True)
            self._channel, self._declared = channel, set()
            try:
                await self._watch(connection, channel)
            finally:
                self._channel, self.blocked = None, False

    async def publish(self, message: Outgoing) -> Published:
        if message.service is not None:
            route = (self._namespace, message.service)
        else:
            route = ("", str(message.queue))
        return await self._publish(*route, message.body, properties_of(message), message.service)

    async def dead_letter(
        self, queue: str, body: bytes, properties: spec.Basic.Properties, reason: str
    ) -> bool:
        dead = as_dead_letter(properties, queue, reason)
        # One at a time: returns are matched by the message's id, which here may repeat.
        async with self._dead_lettering:
            published = await self._publish(
                "", dead_letter_queue(self._namespace), body, dead, self._service
            )
        return published is Published.CONFIRMED

    async def _publish(
        self,
        exchange: str,
        routing_key: str,
        body: bytes,
        properties: spec.Basic.Properties,
        needs: str | None,
    ) -> Published:
        if (channel := self._channel) is None:
            return Published.UNCONFIRMED
        self._unconfirmed[token := object()] = monotonic()
        with ignoring_failures():
            try:
                if needs is not None and needs not in self._declared:
                    await self._declare(channel, needs)
                raw = await channel.get_underlay_channel()
                await raw.basic_publish(
                    body,
                    exchange=exchange,
                    routing_key=routing_key,
                    properties=properties,
                    mandatory=not routing_key.startswith(DIRECT_REPLY_TO),
                )
            except (PublishError, DeliveryError):
                self._declared.discard(str(needs))
                return Published.UNROUTABLE
            finally:
                del self._unconfirmed[token]
            return Published.CONFIRMED
        return Published.UNCONFIRMED

    async def _declare(self, channel: AbstractChannel, service: str) -> None:
        async with self._declaring:
            if service not in self._declared:
                await topology.declare(channel, self._namespace, service)
                self._declared.add(service)

    async def _watch(self, connection: Connection, channel: AbstractChannel) -> None:
        excused_until = 0.0
        while not channel.is_closed:
            self.blocked = await is_blocked(connection)
            if self.blocked:
                excused_until = monotonic()
            oldest = next(iter(self._unconfirmed.values()), monotonic())
            if monotonic() - max(oldest, excused_until) > ANSWER_SECONDS:
                raise TimeoutError("a message was not confirmed")
            await asyncio.sleep(WATCH_SECONDS)
        raise ConnectionError("the connection was lost")


def properties_of(message: Outgoing) -> spec.Basic.Properties:
    return spec.Basic.Properties(
        content_type="application/json",
        delivery_mode=PERSISTENT,
        # Returns are matched by this id, so no two attempts may share one.
        message_id=f"{message.id}.{token_hex(3)}",
        message_type=message.type,
        reply_to=message.reply_to,
        correlation_id=message.correlation_id,
    )
