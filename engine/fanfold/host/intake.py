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
    """Hands each message from the broker to the part that handles its type."""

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
        self._inbox_router = InboxRouter(app, commits)
        self.tasks = Tasks()

    def take(self, incoming: IncomingMessage) -> None:
        kind = incoming.properties.message_type
        try:
            if kind == WAKE:
                self._look_for_due()
                incoming.ack()
            elif kind in TYPES:
                self.tasks.spawn(self._route(incoming))
            elif incoming.queue == self._reply_queue:
                if kind != REPLY:
                    raise UsageError(f"A reply queue takes no message of type {kind!r}.")
                self._settle(incoming)
            elif kind == START:
                self._start(incoming)
            else:
                self.tasks.spawn(self._start_for_caller(incoming))
        except UsageError as problem:
            self.refuse(incoming, str(problem))

    def refuse(self, incoming: IncomingMessage, reason: str) -> None:
        self.tasks.spawn(self._dead_letter(incoming, storable(reason)))

    def _look_for_due(self) -> None:
        self._commits.follow(Committed([], made_due=True))

    def _start(self, incoming: IncomingMessage) -> None:
        pack = read_versioned(incoming, StartPack)
        start = StartMessage(
            required(incoming, "correlation_id"),
            pack.workflow,
            pack.positions,
            required(incoming, "reply_to"),
            pack.released_at,
        )
        if pack.workflow in self._app._workflows:
            self._offer(start, incoming)
        else:
            self.tasks.spawn(self._leave_to_others(start, incoming))

    async def _leave_to_others(self, start: StartMessage, incoming: IncomingMessage) -> None:
        """As rows, its instances go to a replica that has the workflow, or are parked."""
        service = self._app.name
        try:
            claimed = await self._commits.store.run_until_committed(
                ownership.claim, service, [start], None
            )
        except Refused as refusal:
            self.refuse(incoming, str(refusal))
            return
        if claimed.unmatched:
            self.refuse(incoming, f"The {service} service has no workflow {start.workflow!r}.")
        else:
            incoming.ack()

    async def _route(self, incoming: IncomingMessage) -> None:
        try:
            await self._inbox_router.route(incoming)
        except FanfoldError as problem:
            await self._reject(incoming, problem)
        else:
            incoming.ack()

    def _settle(self, incoming: IncomingMessage) -> None:
        pack = read_versioned(incoming, ReplyPack)
        reply = EndedChildren(required(incoming, "correlation_id"), pack.positions)

        def settled(ticket: Ticket[EndedChildren, bool]) -> None:
            if ticket.answer:
                incoming.ack()
            else:
                self.refuse(incoming, str(ticket.refusal or "Its correlation_id names no call."))

        self._commits.submit(fan_outs.settle, reply, settled)

    async def _start_for_caller(self, incoming: IncomingMessage) -> None:
        store = self._commits.store
        try:
            correlation_id = optional(incoming, "correlation_id")
            reply_to = optional(incoming, "reply_to")
            starter = self._starter_for(incoming)
            key = key_of(incoming)
            instance_id = await starter.start(self._client, read(incoming, starter.request), key)
            if reply_to:
                self._relay.send(
                    await store.run_until_committed(
                        callers.register, instance_id, reply_to, correlation_id
                    )
                )
            # Not sooner: the loader passes over a row that is locked.
            self._look_for_due()
        except Exception as error:
            await self._reject(incoming, error)
        else:
            incoming.ack()

    async def _reject(self, incoming: IncomingMessage, error: Exception) -> None:
        """Tell its sender why, if it can be told, and keep it as a dead letter."""
        reason = storable(str(error)) if isinstance(error, FanfoldError) else describe(error)
        with suppress(UsageError, Refused):
            caller = required(incoming, "reply_to"), optional(incoming, "correlation_id")
            self._relay.send(
                await self._commits.store.run_until_committed(callers.refuse, *caller, reason)
            )
        await self._dead_letter(incoming, reason)

    def _starter_for(self, incoming: IncomingMessage) -> Starter:
        kind = incoming.properties.message_type
        if kind is None or kind not in self._app._starters:
            known = " or ".join(map(repr, self._app._starters)) or "only its parents' starts"
            given = f"has the type {kind!r}" if kind else "has no type"
            raise UsageError(f"The message {given}; the {self._app.name} service takes {known}.")
        return self._app._starters[kind]

    async def _dead_letter(self, incoming: IncomingMessage, reason: str) -> None:
        ids = {"correlation_id": incoming.properties.correlation_id}
        log.warning(
            "A message on %s goes to the dead letters. %s", incoming.queue, reason, extra=ids
        )
        while not incoming.withdrawn:
            if self._publisher.ready and await self._publisher.dead_letter(
                incoming.queue, incoming.body, incoming.properties, reason
            ):
                incoming.ack()
                return
            await asyncio.sleep(0.5)
