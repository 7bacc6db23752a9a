"""Messages that could not be handled, each kept with its reason until a person decides."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from hashlib import blake2b

from aiormq import spec
from aiormq.abc import DeliveredMessage
from aiormq.exceptions import DeliveryError
from msgspec import Struct

from fanfold.broker import topology
from fanfold.broker.connection import ANSWER_SECONDS, connected
from fanfold.settings import Settings
from fanfold_contracts.messages import dead_letter_queue
from fanfold_contracts.reasons import storable

REASON = "x-fanfold-reason"
QUEUE = "x-fanfold-queue"
PERSISTENT = 2
EXCERPT_BYTES = 200
MOST_AT_ONCE = 10_000


class DeadLetter(Struct, frozen=True):
    id: str
    """The same for identical messages."""
    queue: str
    type: str | None
    reason: str
    bytes: int
    excerpt: str


def as_dead_letter(given: spec.Basic.Properties, queue: str, reason: str) -> spec.Basic.Properties:
    return _copy(given, {REASON: reason, QUEUE: queue})


async def read(settings: Settings) -> list[DeadLetter]:
    async with _oldest(settings) as messages:
        return [_describe(message) async for message in messages]


async def remove(
    settings: Settings, ids: Collection[str] | None, *, replay: bool
) -> tuple[list[DeadLetter], list[DeadLetter]]:
    """Take out these dead letters, or all. Return them, and those whose queue is still gone."""
    removed, kept = [], []
    async with _oldest(settings) as messages:
        async for message in messages:
            letter = _describe(message)
            if ids is not None and letter.id not in ids:
                continue
            try:
                if replay:
                    await message.channel.basic_publish(
                        message.body,
                        routing_key=letter.queue,
                        properties=_copy(message.header.properties, {}),
                        mandatory=True,
                        timeout=ANSWER_SECONDS,
                    )
            except DeliveryError:
                kept.append(letter)
            else:
                await message.channel.basic_ack(message.delivery_tag or 0)
                removed.append(letter)
    return removed, kept


@asynccontextmanager
async def _oldest(settings: Settings) -> AsyncIterator[AsyncIterator[DeliveredMessage]]:
    """The letters that are there now. Those left unacked go back when the block ends."""
    async with connected(settings._required_broker_url, settings.namespace) as connection:
        channel = await connection.channel(on_return_raises=True)
        queue = await topology.declare_dead_letters(channel, settings.namespace)
        raw = await channel.get_underlay_channel()

        async def messages() -> AsyncIterator[DeliveredMessage]:
            for _ in range(min(queue.declaration_result.message_count or 0, MOST_AT_ONCE)):
                name = dead_letter_queue(settings.namespace)
                message = await raw.basic_get(name, timeout=ANSWER_SECONDS)
                if isinstance(message.delivery, spec.Basic.GetEmpty):
                    return
                yield message

        yield messages()
        await channel.close()


def _describe(message: DeliveredMessage) -> DeadLetter:
    properties = message.header.properties
    headers = properties.headers or {}
    queue = str(headers.get(QUEUE) or headers.get("x-first-death-queue") or "")
    cause = str(headers.get("x-first-death-reason", "no reason given"))
    if cause == "delivery_limit":
        cause = f"it was delivered {topology.DELIVERY_LIMIT} times and never settled"
    identity = ascii((queue, properties.message_type, properties.message_id)).encode()
    return DeadLetter(
        id=blake2b(identity + message.body, digest_size=6).hexdigest(),
        queue=queue,
        type=_encodable(properties.message_type),
        reason=storable(str(headers.get(REASON) or f"RabbitMQ gave it up: {cause}.")),
        bytes=len(message.body),
        excerpt=message.body[:EXCERPT_BYTES].decode(errors="replace"),
    )


def _copy(given: spec.Basic.Properties, headers: dict[str, str]) -> spec.Basic.Properties:
    """Keep what Fanfold reads. An expiry, a user id or a CC header would act on the broker."""
    return spec.Basic.Properties(
        content_type=_encodable(given.content_type),
        delivery_mode=PERSISTENT,
        headers=dict(headers),
        message_id=_encodable(given.message_id),
        message_type=_encodable(given.message_type),
        reply_to=_encodable(given.reply_to),
        correlation_id=_encodable(given.correlation_id),
    )


def _encodable(text: str | None) -> str | None:
    return text and text.encode(errors="backslashreplace")[:255].decode(errors="ignore")
