"""The durable calls that a workflow makes."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar, cast

from msgspec import Struct, json

from fanfold.outcomes import Failed, Skipped, error_for
from fanfold.workflows import collecting, values
from fanfold.workflows.collecting import Collection, Once, Pages, fenced
from fanfold.workflows.step import Step
from fanfold_contracts.ids import derive_id
from fanfold_contracts.limits import RECORD_BYTES, RECORDED_VALUE_BYTES
from fanfold_contracts.pages import Page, Row
from fanfold_contracts.retry import Retry
from fanfold_contracts.signatures import Signature
from fanfold_contracts.states import Outcome
from fanfold_store import fan_outs
from fanfold_store.fan_outs import Opening
from fanfold_store.steps import TRYING, Entry

if TYPE_CHECKING:
    from fanfold.workflows.execution import Execution

T = TypeVar("T")

DEFAULT_RETRY = Retry(attempts=3)
DEFAULT_TIMEOUT = timedelta(minutes=5)
MOST_IN_FLIGHT = 1_000_000


class Tally(Struct, frozen=True):
    """How a fan-out's children ended."""

    total: int
    completed: int
    failed: int
    skipped: int
    unknown: int
    cancelled: int


class Context:
    """Each call has a name, used once in a workflow, under which its result is recorded.

    When an instance is woken its function runs again from the top, and recorded calls return at
    once. So whatever has an effect, or may come out differently, belongs inside one.
    """

    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self._entries = execution.journal.entries

    @property
    def id(self) -> str:
        return self._execution.fence.id

    @property
    def key(self) -> str | None:
        """The key of the item that this instance runs for, if a fan-out started it."""
        return self._execution.instance.key

    def resource(self, kind: type[T]) -> T:
        if kind not in self._execution.around.resources:
            raise Failed(f"The app provides no {kind.__name__}.")
        return cast(T, self._execution.around.resources[kind])

    async def step(
        self,
        name: str,
        function: Callable[..., Awaitable[T]],
        *arguments: object,
        retry: Retry = DEFAULT_RETRY,
        timeout: timedelta | None = DEFAULT_TIMEOUT,
        once: bool = False,
        remembered: timedelta | None = None,
        slot: asyncio.Semaphore | None = None,
    ) -> T:
        """Call `function` until it returns, raises `Failed` or `Skipped`, or runs out of attempts.

        With `once`, any error but `TryAgain`, `Failed` and `Skipped` leaves the outcome unknown,
        and the call is repeated only for as long as its receiver has `remembered` the first.
        `slot` is held for each attempt.
        """
        decoder = values.result_decoder(function)
        self._execution.begin_call(name)
        try:
            if not self._has_ended(name):
                await Step(
                    self._execution,
                    name,
                    lambda: function(*arguments),
                    retry=retry,
                    timeout=timeout,
                    once=once,
                    remembered=remembered,
                    slot=slot,
                ).run()
        finally:
            self._execution.end_call()
        return cast(T, self._result(name, decoder))

    def remember(self, name: str, compute: Callable[..., T], *arguments: object) -> T:
        """Compute a value once, with no outside effect: the time, an id, a rendered document."""
        self._execution.begin_call(name)
        self._execution.end_call()
        if not self._has_ended(name):
            self._record(name, compute(*arguments))
        return cast(T, self._result(name, values.result_decoder(compute)))

    async def sleep(self, name: str, duration: timedelta) -> None:
        execution = self._execution
        execution.begin_call(name)
        try:
            if not self._has_ended(name):
                self._record(name, execution.now() + duration.total_seconds())
            until = self._result(name, values.decoder_for(float))
            while execution.now() < until:
                await execution.park(until)
        finally:
            execution.end_call()

    async def collect(
        self, name: str, pages: Pages, *, retry: Retry = DEFAULT_RETRY, once: Once | None = None
    ) -> Collection:
        """Store all that `pages(cursor)` yields. A source that fails leaves nothing to send."""
        self._execution.begin_call(name)
        try:
            return await self._collect(name, pages, retry, once)
        finally:
            self._execution.end_call()

    async def fan_out(
        self,
        name: str,
        collection: Collection,
        workflow: Signature[Any],
        *,
        shared: object = None,
        in_flight: int = 1000,
        deadline: timedelta | None = None,
    ) -> Tally:
        """Run `workflow(ctx, item, shared)` for each item, and wait for them all.

        `in_flight` bounds the children out at once, over this call and the same call of its
        siblings. A child that has not ended `deadline` after its start fails as unhealthy.
        """
        self._execution.begin_call(name)
        try:
            if not self._has_ended(name):
                instance = self._execution.instance
                window = derive_id(instance.window_id or instance.root_id, name, workflow.name)
                await self._execution.journal.recorded()
                tally = await self._fan_out(
                    collection, workflow, shared, window, in_flight, deadline
                )
                self._record(name, tally)
        finally:
            self._execution.end_call()
        return cast(Tally, self._result(name, values.decoder_for(Tally)))

    async def child(
        self,
        name: str,
        workflow: Signature[T],
        argument: object = None,
        *,
        deadline: timedelta | None = None,
    ) -> T:
        """Run a workflow of any service, and return its result or raise its error."""
        data = values.encode(argument, f"The input of {name!r}", RECORD_BYTES)

        async def one_item(_: str | None) -> AsyncIterator[Page]:
            yield Page([Row("", data)])

        execution = self._execution
        execution.begin_call(name)
        try:
            only = await self._collect(name, one_item, DEFAULT_RETRY, None)
            await self._fan_out(only, workflow, None, only.id, 1, deadline)
            store = execution.around.commits.store
            state, result, error = await store.persist(fan_outs.first_item, only.id)
        finally:
            execution.end_call()
        if state != Outcome.COMPLETED:
            raise error_for(state, error or "")
        decoder = values.decoder_for(workflow.result)
        return cast(T, values.decode(decoder, result or b"null", f"The result of {name!r}"))

    async def _collect(
        self, name: str, pages: Pages, retry: Retry, once: Once | None
    ) -> Collection:
        execution = self._execution
        if not self._has_ended(name):
            step: Step = Step(
                execution,
                name,
                lambda: collecting.collect(execution, name, pages, once, step.made_progress),
                retry=retry,
                resumable=True,
            )
            await step.run()
        try:
            return cast(Collection, self._result(name, values.decoder_for(Collection)))
        except (Failed, Skipped) as error:
            # Recorded first, or a recovery would go on loading a collection that is closed.
            await execution.journal.recorded()
            skipped = isinstance(error, Skipped)
            await execution.settle_leftovers(
                collecting.collection_id(execution, name),
                Outcome.SKIPPED if skipped else Outcome.CANCELLED,
                str(error) if skipped else f"Not sent, since its source failed: {error}",
            )
            raise

    async def _fan_out(
        self,
        collection: Collection,
        workflow: Signature[Any],
        shared: object,
        window: str,
        in_flight: int,
        deadline: timedelta | None,
    ) -> Tally:
        if not 1 <= in_flight <= MOST_IN_FLIGHT:
            raise Failed(f"in_flight must be from 1 to {MOST_IN_FLIGHT:,}, not {in_flight}.")
        execution = self._execution
        opening = Opening(
            execution.fence,
            collection.id,
            window,
            in_flight,
            workflow.service,
            workflow.name,
            workflow.pack,
            values.encode(shared, "What the children share", 4 * RECORD_BYTES),
            deadline,
        )
        while not (it := await fenced(execution, execution.around.commits.open(opening))).finished:
            await execution.park(None)
        if it.window_id != window:
            raise Failed("A collection can be fanned out only once.")
        return Tally(it.total, it.completed, it.failed, it.skipped, it.unknown, it.cancelled)

    def _has_ended(self, name: str) -> bool:
        return name in self._entries and self._entries[name].state != TRYING

    def _record(self, name: str, result: object) -> None:
        value = values.encode(result, f"The result of {name!r}", RECORDED_VALUE_BYTES)
        self._execution.journal.record(Entry(self.id, name, Outcome.COMPLETED, value))

    def _result(self, name: str, decoder: json.Decoder[Any]) -> Any:
        """Always from the record, so that a first run and a later one see the same."""
        entry = self._entries[name]
        if entry.state != Outcome.COMPLETED:
            raise error_for(entry.state, json.decode(entry.value))
        return values.decode(decoder, entry.value, f"The result of {name!r}")
