"""What each incoming message means, and where a bad one goes."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from fanfold.base.loops import Tasks
from fanfold.broker.incoming import IncomingMessage
from fanfold.broker.publisher import Publisher
from fanfold.client import Client
from fanfold.host.inbox_router import TYPES, InboxRouter, key_of
from fanfold.host.message_fields import optional, read, read_versioned, required
from fanfold.host.relay import Relay
from fanfold.runtime.commits import Commits
from fanfold.runtime.group_commit import Ticket
from fanfold.workflows.app import App, Starter
from fanfold_contracts.engine.conversations import WAKE
from fanfold_contracts.engine.errors import FanfoldError, UsageError
from fanfold_contracts.engine.messages import REPLY, START, ReplyPack, StartPack, reply_queue
from fanfold_contracts.engine.reasons import describe, storable
from fanfold_store.control.committed import Committed
from fanfold_store.db.store import Refused
from fanfold_store.fan_outs import fan_outs
from fanfold_store.fan_outs.fan_outs import EndedChildren
from fanfold_store.instances import ownership
from fanfold_store.instances.ownership import StartMessage
from fanfold_store.messaging import callers

log = logging.getLogger(__name__)


class Intake:
    def __init__(
        self,
        app: App,
        client: Client,
        commits: Commits,
        publisher: Publisher,
        relay: Relay,
        offer: Callable[[StartMessage, IncomingMessage], None],
    ) -> None:
        self._app = app
        self._client = client
        self._commits = commits
        self._publisher = publisher
        self._relay = relay
        self._offer = offer
        self._reply_queue = reply_queue(commits.store.namespace, app.name)
        self._post = InboxRouter(app, commits)
        self.tasks = Tasks()

    def take(self, delivery: IncomingMessage) -> None:
        kind = delivery.properties.message_type
        try:
            if kind == WAKE:
                self._look_for_due()
                delivery.ack()
            elif kind in TYPES:
                self.tasks.spawn(self._hand_over(delivery))
            elif delivery.queue == self._reply_queue:
                if kind != REPLY:
                    raise UsageError(f"A reply queue takes no message of type {kind!r}.")
                self._settle(delivery)
            elif kind == START:
                self._start(delivery)
            else:
                self.tasks.spawn(self._start_for_caller(delivery))
        except UsageError as problem:
            self.refuse(delivery, str(problem))

    def refuse(self, delivery: IncomingMessage, reason: str) -> None:
        self.tasks.spawn(self._dead_letter(delivery, storable(reason)))

    def _look_for_due(self) -> None:
        self._commits.follow(Committed([], made_due=True))

    def _start(self, delivery: IncomingMessage) -> None:
        pack = read_versioned(delivery, StartPack)
        start = StartMessage(
            required(delivery, "correlation_id"),
            pack.workflow,
            pack.positions,
            required(delivery, "reply_to"),
            pack.released_at,
        )
        if pack.workflow in self._app._workflows:
            self._offer(start, delivery)
        else:
            self.tasks.spawn(self._leave_to_others(start, delivery))

    async def _leave_to_others(self, start: StartMessage, delivery: IncomingMessage) -> None:
        """As rows, its instances go to a replica that has the workflow, or are parked."""
        service = self._app.name
        try:
            claimed = await self._commits.store.run_until_committed(
                ownership.claim, service, [start], None
            )
        except Refused as refusal:
            self.refuse(delivery, str(refusal))
            return
        if claimed.strangers:
            self.refuse(delivery, f"The {service} service has no workflow {start.workflow!r}.")
        else:
            delivery.ack()

    async def _hand_over(self, delivery: IncomingMessage) -> None:
        try:
            await self._post.hand_over(delivery)
        except FanfoldError as problem:
            await self._turn_away(delivery, problem)
        else:
            delivery.ack()

    def _settle(self, delivery: IncomingMessage) -> None:
        pack = read_versioned(delivery, ReplyPack)
        reply = EndedChildren(required(delivery, "correlation_id"), pack.positions)

        def settled(ticket: Ticket[EndedChildren, bool]) -> None:
            if ticket.answer:
                delivery.ack()
            else:
                self.refuse(delivery, str(ticket.refusal or "Its correlation_id names no call."))

        self._commits.submit(fan_outs.settle, reply, settled)

    async def _start_for_caller(self, delivery: IncomingMessage) -> None:
        store = self._commits.store
        try:
            correlation_id = optional(delivery, "correlation_id")
            reply_to = optional(delivery, "reply_to")
            starter = self._starter_for(delivery)
            key = key_of(delivery)
            instance_id = await starter.start(self._client, read(delivery, starter.request), key)
            if reply_to:
                self._relay.send(
                    await store.run_until_committed(
                        callers.register, instance_id, reply_to, correlation_id
                    )
                )
            # Not sooner: the loader passes over a row that is locked.
            self._look_for_due()
        except Exception as error:
            await self._turn_away(delivery, error)
        else:
            delivery.ack()

    async def _turn_away(self, delivery: IncomingMessage, error: Exception) -> None:
        """Tell its sender why, if it can be told, and keep it as a dead letter."""
        reason = storable(str(error)) if isinstance(error, FanfoldError) else describe(error)
        with suppress(UsageError, Refused):
            caller = required(delivery, "reply_to"), optional(delivery, "correlation_id")
            self._relay.send(
                await self._commits.store.run_until_committed(callers.refuse, *caller, reason)
            )
        await self._dead_letter(delivery, reason)

    def _starter_for(self, delivery: IncomingMessage) -> Starter:
        kind = delivery.properties.message_type
        if kind is None or kind not in self._app._starters:
            known = " or ".join(map(repr, self._app._starters)) or "only its parents' starts"
            given = f"has the type {kind!r}" if kind else "has no type"
            raise UsageError(f"The message {given}; the {self._app.name} service takes {known}.")
        return self._app._starters[kind]

    async def _dead_letter(self, delivery: IncomingMessage, reason: str) -> None:
        ids = {"correlation_id": delivery.properties.correlation_id}
        log.warning(
            "A message on %s goes to the dead letters. %s", delivery.queue, reason, extra=ids
        )
        while not delivery.withdrawn:
            if self._publisher.ready and await self._publisher.dead_letter(
                delivery.queue, delivery.body, delivery.properties, reason
            ):
                delivery.ack()
                return
            await asyncio.sleep(0.5)
