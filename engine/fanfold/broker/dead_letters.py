"""Messages that could not be handled, each kept with its reason until a person decides.

A message that is looked at and handed back has had a delivery, and a policy's `delivery-limit`
overrides the queue's own and deletes it after a few. So a letter that stays is published again as
a new message, and only then acked. Every visit goes round the whole queue, which keeps the order.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from hashlib import blake2b

from aiormq import spec
from aiormq.abc import AbstractChannel, DeliveredMessage
from aiormq.exceptions import DeliveryError
from msgspec import Struct

from fanfold.broker import topology
from fanfold.broker.connection import ANSWER_SECONDS, connected
from fanfold.settings import Settings
from fanfold_contracts.engine.messages import dead_letter_queue
from fanfold_contracts.engine.reasons import storable

REASON = "x-fanfold-reason"
QUEUE = "x-fanfold-queue"
ID = "x-fanfold-id"
PERSISTENT = 2
EXCERPT_BYTES = 200
MAX_AT_ONCE = 10_000
LETTERS_IN_HAND = 50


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
    letters: list[DeadLetter] = []

    async def note(letter: DeadLetter, _: DeliveredMessage) -> bool:
        if len(letters) < MAX_AT_ONCE:
            letters.append(letter)
        return False

    await _visit(settings, note)
    return letters


async def remove(
    settings: Settings, ids: Collection[str] | None, *, replay: bool
) -> tuple[list[DeadLetter], list[DeadLetter]]:
    """Take out these dead letters, or all. Return them, and those whose queue is still gone."""
    removed: list[DeadLetter] = []
    kept: list[DeadLetter] = []

    async def take(letter: DeadLetter, message: DeliveredMessage) -> bool:
        if len(removed) >= MAX_AT_ONCE or (ids is not None and letter.id not in ids):
            return False
        try:
            if replay:
                await _publish(message, letter.queue, _copy(message.header.properties, {}))
        except DeliveryError:
            kept.append(letter)
            return False
        removed.append(letter)
        return True

    await _visit(settings, take)
    return removed, kept


async def _visit(
    settings: Settings, take: Callable[[DeadLetter, DeliveredMessage], Awaitable[bool]]
) -> None:
    """Offer each letter that is there now. Those that `take` does not take stay."""
    name = dead_letter_queue(settings.namespace)

    async def put_back(letter: DeadLetter, message: DeliveredMessage) -> None:
        # The id goes along, since the library gives a copy a message id if it has none.
        headers = {ID: letter.id, QUEUE: letter.queue, REASON: letter.reason}
        await _publish(message, name, _copy(message.header.properties, headers))
        await message.channel.basic_ack(message.delivery_tag or 0)

    async with connected(settings._required_broker_url, settings.namespace) as connection:
        channel = await connection.channel(on_return_raises=True)
        queue = await topology.declare_dead_letters(channel, settings.namespace)
        raw = await channel.get_underlay_channel()
        if left := queue.declaration_result.message_count or 0:
            await _check_publishing(raw)
        while left:
            staying: list[tuple[DeadLetter, DeliveredMessage]] = []
            while left and len(staying) < LETTERS_IN_HAND:
                message = await raw.basic_get(name, timeout=ANSWER_SECONDS)
                if isinstance(message.delivery, spec.Basic.GetEmpty):
                    left = 0
                    break
                left -= 1
                if await take(letter := _describe(message), message):
                    await raw.basic_ack(message.delivery_tag or 0)
                else:
                    staying.append((letter, message))
            await asyncio.gather(*(put_back(*each) for each in staying))
        await channel.close()


async def _check_publishing(channel: AbstractChannel) -> None:
    """Take no letter that could not be put back. No queue has the empty name."""
    try:
        # The broker blocks a connection only once it has seen it publish.
        for _ in range(2):
            await channel.basic_publish(b"", routing_key="", timeout=ANSWER_SECONDS)
    except TimeoutError:
        raise TimeoutError("it takes no messages, as under a memory or disk alarm") from None


async def _publish(
    message: DeliveredMessage, queue: str, properties: spec.Basic.Properties
) -> None:
    await message.channel.basic_publish(
        message.body,
        routing_key=queue,
        properties=properties,
        mandatory=True,
        timeout=ANSWER_SECONDS,
    )


def _describe(message: DeliveredMessage) -> DeadLetter:
    properties = message.header.properties
    headers = properties.headers or {}
    queue = str(headers.get(QUEUE) or headers.get("x-first-death-queue") or "")
    cause = str(headers.get("x-first-death-reason", "no reason given"))
    if cause == "delivery_limit":
        cause = "it was delivered too often and never settled"
    identity = ascii((queue, properties.message_type, properties.message_id)).encode()
    return DeadLetter(
        id=str(headers.get(ID) or blake2b(identity + message.body, digest_size=6).hexdigest()),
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
