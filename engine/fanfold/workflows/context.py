"""The durable calls that a workflow makes."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar, cast

from msgspec import Struct, json

from fanfold.outcomes import Cancelled, Failed, Skipped, error_for
from fanfold.workflows import approving, collecting, values
from fanfold.workflows.approving import Ask, Decision
from fanfold.workflows.collecting import Collection, Once, Pages, fenced
from fanfold.workflows.step import Step, Terms
from fanfold_contracts.ids import derive_id
from fanfold_contracts.limits import RECORD_BYTES, RECORDED_VALUE_BYTES
from fanfold_contracts.pages import Page, Row
from fanfold_contracts.policies import Event, PauseOn, Rate
from fanfold_contracts.retry import Retry
from fanfold_contracts.signatures import Signature
from fanfold_contracts.states import Outcome
from fanfold_store import fan_outs
from fanfold_store.fan_outs import Opening
from fanfold_store.steps import TRYING, Entry
from fanfold_store.windows import Policy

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
        rate: Rate | None = None,
        pause_on: PauseOn | None = None,
        stoppable: bool = True,
    ) -> T:
        """Call `function` until it returns, raises `Failed` or `Skipped`, or runs out of attempts.

        With `once`, any error but `TryAgain`, `Failed` and `Skipped` leaves the outcome unknown,
        and the call is repeated only for as long as its receiver has `remembered` the first.
        Each attempt holds `slot` and waits for `rate`. `pause_on` may pause the root rather than
        fail. Unless it is `stoppable`, the step runs even though the root is paused or cancelled.
        """
        decoder = values.result_decoder(function)
        self._execution.begin_call(name)
        try:
            if not self._has_ended(name):
                terms = Terms(retry, timeout, once, remembered, slot, rate, pause_on, stoppable)
                await Step(self._execution, name, lambda: function(*arguments), terms).run()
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
                execution.check_not_cancelled()
                await execution.park(until)
        finally:
            execution.end_call()

    def track(self, name: str, detail: object = None) -> None:
        """Write a custom tracking record, if the root's profile keeps those."""
        if not self._has_ended(name):
            text = values.encode(detail, f"The detail of {name!r}", RECORD_BYTES).decode()
            self._execution.track(Event.CUSTOM, name if detail is None else f"{name}: {text}")
        self.remember(name, lambda: None)

    async def approval(self, name: str, ask: Ask | None, *, on_timeout: bool = False) -> Decision:
        """Wait for a person. `ask` gives the question, or None if no approval is needed.

        Without `ask`, wait for the root's approval of this name. `on_timeout` is the decision then.
        """
        entry = f"approval {name}"
        self._execution.begin_call(entry)
        try:
            if not self._has_ended(entry):
                self._record(
                    entry, await approving.decision(self._execution, name, ask, on_timeout)
                )
        finally:
            self._execution.end_call()
        return cast(Decision, self._result(entry, values.decoder_for(Decision)))

    async def collect(
        self,
        name: str,
        pages: Pages,
        *,
        retry: Retry = DEFAULT_RETRY,
        rate: Rate | None = None,
        once: Once | None = None,
    ) -> Collection:
        """Store all that `pages(cursor)` yields. A source that fails leaves nothing to send."""
        self._execution.begin_call(name)
        try:
            return await self._collect(name, pages, Terms(retry, rate=rate, resumable=True), once)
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
        concurrency: int | None = None,
        rate: Rate | None = None,
        pause_on: PauseOn | None = None,
    ) -> Tally:
        """Run `workflow(ctx, item, shared)` for each item, and wait for them all.

        `in_flight` bounds the children out at once, over this call and the same call of its
        siblings. A child that has not ended `deadline` after its start fails as unhealthy.
        Given the `concurrency` of a replica and the `rate` that the children keep to, no more are
        out than a few seconds of work. `pause_on` judges their outcomes.
        """
        self._execution.begin_call(name)
        try:
            if not self._has_ended(name):
                instance = self._execution.instance
                window = derive_id(instance.window_id or instance.root_id, name, workflow.name)
                await self._execution.journal.recorded()
                policy = Policy(concurrency, rate.per_second if rate else None, pause_on)
                tally = await self._fan_out(
                    collection, workflow, shared, window, in_flight, deadline, policy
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
            only = await self._collect(name, one_item, Terms(DEFAULT_RETRY), None)
            await self._fan_out(only, workflow, None, only.id, 1, deadline, Policy())
            store = execution.around.commits.store
            state, result, error = await store.persist(fan_outs.first_item, only.id)
        finally:
            execution.end_call()
        if state != Outcome.COMPLETED:
            raise error_for(state, error or "")
        decoder = values.decoder_for(workflow.result)
        return cast(T, values.decode(decoder, result or b"null", f"The result of {name!r}"))

    async def _collect(
        self, name: str, pages: Pages, terms: Terms, once: Once | None
    ) -> Collection:
        execution = self._execution
        execution.is_parent = True
        if not self._has_ended(name):
            step: Step = Step(
                execution,
                name,
                lambda: collecting.collect(execution, name, pages, once, step.go_on),
                terms,
            )
            await step.run()
        try:
            return cast(Collection, self._result(name, values.decoder_for(Collection)))
        except (Failed, Skipped, Cancelled) as error:
            # Recorded first, or a recovery would go on loading a collection that is closed.
            await execution.journal.recorded()
            skipped = isinstance(error, Skipped)
            await execution.settle_leftovers(
                collecting.collection_id(execution, name),
                Outcome.SKIPPED if skipped else Outcome.CANCELLED,
                f"Not sent, since its source failed: {error}"
                if isinstance(error, Failed)
                else str(error),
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
        policy: Policy,
    ) -> Tally:
        if not 1 <= in_flight <= MOST_IN_FLIGHT:
            raise Failed(f"in_flight must be from 1 to {MOST_IN_FLIGHT:,}, not {in_flight}.")
        execution = self._execution
        opening = Opening(
            execution.fence,
            collection.id,
            execution.instance.root_id,
            window,
            in_flight,
            workflow.service,
            workflow.name,
            workflow.pack,
            values.encode(shared, "What the children share", 4 * RECORD_BYTES),
            deadline,
            policy,
        )
        withdrawn = False
        while not (it := await fenced(execution, execution.around.commits.open(opening))).finished:
            if execution.control.cancelled and not withdrawn:
                reason = execution.control.reason or ""
                await execution.settle_leftovers(collection.id, Outcome.CANCELLED, reason)
                withdrawn = True
            else:
                await execution.park(None)
        if it.cancelled:
            execution.check_not_cancelled()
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
