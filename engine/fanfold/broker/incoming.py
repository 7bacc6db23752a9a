"""A message that has arrived and is not settled yet."""

import asyncio
from time import monotonic

from aiormq.abc import DeliveredMessage

from fanfold.broker.connection import ignoring_failures

_acks: set[asyncio.Task[None]] = set()


class IncomingMessage:
    def __init__(self, message: DeliveredMessage, queue: str) -> None:
        self.queue = queue
        self.body = message.body
        self.properties = message.header.properties
        self.redelivered = bool(message.redelivered)
        self.arrived = monotonic()
        self._channel = message.channel
        self._tag = message.delivery_tag

    @property
    def withdrawn(self) -> bool:
        """The message's channel is lost, so the broker will deliver it again."""
        return self._channel.is_closed

    def ack(self) -> None:
        tag, self._tag = self._tag, None
        if tag is not None and not self.withdrawn:
            task = asyncio.create_task(self._ack(tag))
            _acks.add(task)
            task.add_done_callback(_acks.discard)

    async def _ack(self, tag: int) -> None:
        with ignoring_failures():
            await self._channel.basic_ack(tag, wait=False)
