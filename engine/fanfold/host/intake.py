"""What each incoming message means, and where a bad one goes."""

import asyncio
import logging
from collections.abc import Callable
from secrets import token_hex
from typing import TypeVar

from msgspec import DecodeError, json

from fanfold.broker.delivery import Delivery
from fanfold.broker.publisher import Publisher
from fanfold.client import Client
from fanfold.host.commits import Commits
from fanfold.host.loops import Tasks
from fanfold.host.relay import Relay
from fanfold.workflows.app import App, Starter
from fanfold_contracts.errors import FanfoldError, UsageError
from fanfold_contracts.limits import MESSAGE_BYTES
from fanfold_contracts.messages import (
    REPLY,
    START,
    VERSION,
    ReplyPack,
    StartPack,
    Versioned,
    reply_queue,
)
from fanfold_contracts.reasons import describe, storable
from fanfold_store import callers
from fanfold_store.fan_outs import Reply
from fanfold_store.locks import Start

log = logging.getLogger(__name__)

T = TypeVar("T")


class Intake:
    def __init__(
        self,
        app: App,
        client: Client,
        commits: Commits,
        publisher: Publisher,
        relay: Relay,
        offer: Callable[[Start, Delivery], None],
    ) -> None:
        self._app = app
        self._client = client
        self._commits = commits
        self._publisher = publisher
        self._relay = relay
        self._offer = offer
        self._reply_queue = reply_queue(commits.store.namespace, app.name)
        self.tasks = Tasks()

    def take(self, delivery: Delivery) -> None:
        kind = delivery.properties.message_type
        try:
            if delivery.queue == self._reply_queue:
                if kind != REPLY:
                    raise UsageError(f"A reply queue takes no message of type {kind!r}.")
                self._settle(delivery)
            elif kind == START:
                self._offer(self._read_start(delivery), delivery)
            else:
                self.tasks.spawn(self._start_for_caller(delivery))
        except UsageError as problem:
            self.refuse(delivery, str(problem))

    def refuse(self, delivery: Delivery, reason: str) -> None:
        self.tasks.spawn(self._dead_letter(delivery, storable(reason)))

    def _read_start(self, delivery: Delivery) -> Start:
        pack = _read_versioned(delivery, StartPack)
        if pack.workflow not in self._app.workflows:
            raise UsageError(f"The {self._app.name} service has no workflow {pack.workflow!r}.")
        return Start(
            _required(delivery, "correlation_id"),
            pack.workflow,
            pack.positions,
            _required(delivery, "reply_to"),
            pack.released_at,
        )

    def _settle(self, delivery: Delivery) -> None:
        pack = _read_versioned(delivery, ReplyPack)
        ticket = self._commits.settle.submit(
            Reply(_required(delivery, "correlation_id"), pack.positions)
        )

        def settled() -> None:
            if ticket.answer:
                delivery.ack()
            else:
                self.refuse(delivery, str(ticket.refusal or "Its correlation_id names no call."))

        ticket.then(settled)

    async def _start_for_caller(self, delivery: Delivery) -> None:
        store = self._commits.store
        reply_to = correlation_id = None
        try:
            correlation_id = _optional(delivery, "correlation_id")
            reply_to = _optional(delivery, "reply_to")
            starter = self._starter_for(delivery)
            if not (key := _optional(delivery, "message_id")) and delivery.redelivered:
                raise UsageError(
                    "The message has come again and has no message_id, so it may have been acted"
                    " on already; look, and replay it if not."
                )
            key = key or token_hex(12)
            instance_id = await starter.start(self._client, _read(delivery, starter.request), key)
            if reply_to:
                self._relay.send(
                    await store.persist(callers.register, instance_id, reply_to, correlation_id)
                )
        except Exception as error:
            reason = storable(str(error)) if isinstance(error, FanfoldError) else describe(error)
            if reply_to:
                self._relay.send(
                    await store.persist(callers.refuse, reply_to, correlation_id, reason)
                )
            await self._dead_letter(delivery, reason)
        else:
            delivery.ack()

    def _starter_for(self, delivery: Delivery) -> Starter:
        kind = delivery.properties.message_type
        if kind is None or kind not in self._app.starters:
            known = " or ".join(map(repr, self._app.starters)) or "only its parents' starts"
            given = f"has the type {kind!r}" if kind else "has no type"
            raise UsageError(f"The message {given}; the {self._app.name} service takes {known}.")
        return self._app.starters[kind]

    async def _dead_letter(self, delivery: Delivery, reason: str) -> None:
        log.warning("A message on %s goes to the dead letters. %s", delivery.queue, reason)
        while not delivery.withdrawn:
            if self._publisher.ready and await self._publisher.dead_letter(
                delivery.queue, delivery.body, delivery.properties, reason
            ):
                delivery.ack()
                return
            await asyncio.sleep(0.5)


def _read(delivery: Delivery, shape: type[T]) -> T:
    if len(delivery.body) > MESSAGE_BYTES:
        raise UsageError(f"The message is larger than {MESSAGE_BYTES:,} bytes.")
    try:
        return json.decode(delivery.body, type=shape)
    except RecursionError:
        raise UsageError("The message is nested too deeply.") from None
    except (DecodeError, ValueError) as problem:
        raise UsageError(f"The message is malformed: {problem}.") from None


def _read_versioned(delivery: Delivery, shape: type[T]) -> T:
    if (version := _read(delivery, Versioned).version) != VERSION:
        raise UsageError(f"The message has version {version}, and this release reads {VERSION}.")
    return _read(delivery, shape)


def _optional(delivery: Delivery, name: str) -> str | None:
    value: str | None = getattr(delivery.properties, name)
    if value and storable(value) != value:
        raise UsageError(f"The message's {name} holds NUL, or is not UTF-8.")
    return value or None


def _required(delivery: Delivery, name: str) -> str:
    if (value := _optional(delivery, name)) is None:
        raise UsageError(f"The message has no {name}.")
    return value
