"""A recorded call: its attempts, the throttles that they pass, and when they stop."""

from __future__ import annotations

import asyncio
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, TypedDict

from tenacity import AsyncRetrying, retry_if_exception_type, stop_never

from fanfold.monitoring.meter import call_outcome
from fanfold.outcomes import (
    Failed,
    MustPause,
    MustPauseInDoubt,
    OutcomeUnknown,
    Postponed,
    SlowDown,
    TryAgain,
    Unauthorized,
    outcome_of,
)
from fanfold.runtime.control_cache import LossCounter
from fanfold.workflows.step_record import INTERRUPTED, StepRecord
from fanfold.workflows.throttles import Throttles
from fanfold_contracts.engine.policies import Event, PauseOn, Rate
from fanfold_contracts.engine.reasons import describe
from fanfold_contracts.engine.retry import Retry, wait_after
from fanfold_contracts.engine.states import Outcome
from fanfold_store.control.pausing import Pause

if TYPE_CHECKING:
    from fanfold.monitoring.spans import CallSpan
    from fanfold.workflows.execution import Execution

# A longer wait between attempts unloads the instance.
IN_MEMORY_SECONDS = 2
STOP_CHECK_SECONDS = 0.25
# A call that is throttled time after time meets a limit of its own, such as one per recipient.
THROTTLES_THAT_SLOW_ALL = 2
DEFAULT_RETRY = Retry(attempts=3)
DEFAULT_TIMEOUT = timedelta(minutes=5)


@dataclass(slots=True)
class StepSettings:
    """How a step is to be called. `Context.step` says what each means."""

    retry: Retry
    timeout: timedelta | None = None
    once: bool = False
    remembered: timedelta | None = None
    slot: asyncio.Semaphore | None = None
    rate: Rate | None = None
    pause_on: PauseOn | None = None
    stoppable: bool = True
    resumable: bool = False
    """It keeps its own place, so a drain need not wait for it."""

    def __post_init__(self) -> None:
        if not (self.timeout is None or isinstance(self.timeout, timedelta)):
            raise Failed(f"A timeout is a timedelta, not {self.timeout!r}.")


class StepOptions(TypedDict, total=False):
    retry: Retry
    timeout: timedelta | None
    once: bool
    remembered: timedelta | None
    slot: asyncio.Semaphore | None
    rate: Rate | None
    pause_on: PauseOn | None
    stoppable: bool


class Step:
    def __init__(
        self,
        execution: Execution,
        name: str,
        call: Callable[[], Awaitable[object]],
        terms: StepSettings,
    ) -> None:
        self._execution = execution
        self._name = name
        self._call = call
        self._terms = terms
        self._record = StepRecord(execution, name, terms.once, terms.remembered)
        self._throttles = Throttles(execution, terms.rate, terms.stoppable)

    async def run(self) -> None:
        """Leave the step's final entry in the journal."""
        try:
            try:
                if self._record.progress.due_at:
                    raise Postponed
                await self._attempt()
            except Postponed:
                await self._keep_trying()
        except BaseException:
            self._record.withdraw_intent()
            raise

    async def go_on(self, place_kept: bool) -> None:
        """A long call may be stopped here. With its place kept, its next failure is its first."""
        if place_kept:
            self._record.progress.spent = 0
            self._throttles.report(None)
            await self._throttles.wait()
        elif self._throttles.stopped:
            raise Postponed

    async def _keep_trying(self) -> None:
        await self._wait_until_due()
        await AsyncRetrying(
            retry=retry_if_exception_type(Postponed),
            sleep=lambda _: self._wait_until_due(),
            stop=stop_never,
            reraise=True,
        )(self._attempt)

    async def _wait_until_due(self) -> None:
        execution, due_at = self._execution, self._record.progress.due_at
        while (seconds := due_at - execution.now()) > 0:
            if self._throttles.stopped and execution.control.cancelled:
                return
            if seconds > IN_MEMORY_SECONDS or self._throttles.stopped:
                await execution.suspend(due_at, watchful=True)
            else:
                await asyncio.sleep(min(seconds, STOP_CHECK_SECONDS))

    async def _attempt(self) -> None:
        execution, slot = self._execution, self._terms.slot
        while self._throttles.stopped:
            if execution.control.cancelled:
                self._record.conclude(Outcome.CANCELLED, execution.control.reason or "")
                return
            await execution.suspend(None, held=True)
        if not self._record.may_call(execution.now()):
            self._record.conclude(Outcome.UNKNOWN, "")
            return
        if not self._terms.once:  # or its intent's commit follows those writes anyway
            await execution.journal.recorded()
        # Writes commit in order, so a slot's last outcome is safe no later than its next intent,
        # and a crash leaves one record a slot in doubt at most.
        if slot:
            await self._throttles.take(slot)
        try:
            await self._throttles.wait()
            await execution.begin_attempt()
            await self._call_and_judge()
        except Postponed as postponed:
            if postponed.seconds:
                self._record.progress.due_at = execution.now() + postponed.seconds
                execution.queue_time.add(postponed.seconds)
            raise
        finally:
            if slot:
                slot.release()

    async def _call_and_judge(self) -> None:
        execution, terms, record = self._execution, self._terms, self._record
        if terms.resumable:
            execution.end_attempt()
        try:
            if terms.once:
                record.intend()
                await execution.journal.recorded()
                await execution.runtime.lease.held()
            execution.check_open()
            if not self._throttles.may_call:
                record.withdraw_intent()
                raise Postponed
            began, revision = execution.now(), execution.control.revision
            if (losses := self._losses) and losses.cause_to_pause:
                await self._pause_root(revision, losses.cause_to_pause)
                raise Postponed
            if not record.may_call(began):
                record.conclude(Outcome.UNKNOWN, "")
                return
            await self._make_call(began, revision)
        finally:
            if not terms.resumable:
                execution.end_attempt()

    async def _make_call(self, began: float, revision: int) -> None:
        execution, terms, record = self._execution, self._terms, self._record
        record.count_attempt()
        span, reason = None, ""
        if execution.span:
            label = execution.runtime.meter.label_of(self._name)
            span = execution.span.begin_call(label, self._name)
        execution.awaited_answers += terms.once
        try:
            result = await (self._call() if terms.timeout is None else self._call_in(terms.timeout))
        except Postponed:
            self._observe("interrupted", began, span)
            raise
        except Exception as error:
            self._observe(call_outcome(error), began, span)
            planned = outcome_of(error) or isinstance(error, TryAgain)
            reason = str(error) if planned else describe(error)
            await self._judge(error, reason, began, revision)
        except BaseException:
            self._observe("interrupted", began, span)
            record.mark(began, INTERRUPTED)
            raise
        else:
            self._observe("completed", began, span)
            self._answered()
            record.complete(result, began)
        finally:
            execution.awaited_answers -= terms.once
        if (losses := self._losses) and terms.pause_on:
            losses.count(execution.journal.entries[self._name].state, reason, terms.pause_on)

    @property
    def _losses(self) -> LossCounter | None:
        counted = self._terms.once and self._terms.pause_on and self._terms.stoppable
        return self._execution.root.losses[self._name] if counted else None

    def _observe(self, outcome: str, began: float, span: CallSpan | None) -> None:
        execution = self._execution
        execution.runtime.meter.called(self._name, outcome, execution.now() - began)
        if span:
            span.end(outcome)

    async def _call_in(self, timeout: timedelta) -> object:
        limit = asyncio.timeout(timeout.total_seconds())
        try:
            async with limit:
                return await self._call()
        except TimeoutError:
            if not limit.expired():
                raise
            raise OutcomeUnknown(f"No answer within {timeout.total_seconds():g} s.") from None

    async def _judge(self, error: Exception, reason: str, began: float, revision: int) -> None:
        """Conclude the step, or raise `Postponed` for another attempt."""
        terms, outcome = self._terms, outcome_of(error)
        if isinstance(error, Unauthorized) and terms.pause_on and terms.pause_on.auth:
            error, reason = MustPause(), f"Access was refused: {reason}"
        if isinstance(error, MustPause):
            await self._pause_root(revision, reason)
            raise Postponed
        if outcome and outcome is not Outcome.UNKNOWN:
            self._answered()
            self._record.conclude(outcome, reason)
        elif isinstance(error, TryAgain):
            await self._try_again(error, reason, revision)
        else:
            self._record.mark(began, reason)
            if isinstance(error, MustPauseInDoubt):
                await self._pause_root(revision, reason)
            await self._try_again(None, reason, revision)

    async def _try_again(self, refusal: TryAgain | None, reason: str, revision: int) -> None:
        execution, terms, progress = self._execution, self._terms, self._record.progress
        after = refusal.after if refusal else None
        wait = after.total_seconds() if after else 0
        throttled = isinstance(refusal, SlowDown)
        if isinstance(refusal, SlowDown):
            progress.throttled += 1
            if progress.throttled <= THROTTLES_THAT_SLOW_ALL or terms.resumable:
                self._throttles.report(refusal)
        # A source has no deadline to end its waiting, so each of its failures spends an attempt.
        if after is None or terms.resumable:
            # Endless throttling is an outage, so with `pause_on` something else puts an end to it.
            free = throttled and terms.pause_on is not None
            progress.spent += not free
            failures = progress.throttled if free else progress.spent
            wait = max(wait, wait_after(terms.retry, failures) * random.uniform(0.8, 1))
        outage_left = self._outage_left()
        spent = progress.spent >= terms.retry.attempts
        if outage_left is not None and after is None:
            # During an outage, keep retrying past `attempts`. Cap the wait, so that an attempt
            # runs when `pause_on.outage` is reached.
            wait = min(max(wait, 1) if spent else wait, max(outage_left, 0))
        progress.due_at = execution.now() + wait
        if (spent and outage_left is None) or not self._record.may_call(progress.due_at):
            self._record.conclude(Outcome.FAILED, reason)
            return
        execution.track(Event.RETRIED, f"{self._name}: {reason}")
        if outage_left is not None and outage_left <= 0:
            progress.spent = progress.throttled = 0
            await self._pause_root(revision, f"There have been only errors for too long: {reason}")
        self._record.save()
        raise Postponed

    def _answered(self) -> None:
        self._throttles.report(None)
        if self._terms.pause_on:
            self._execution.root.streaks[self._name].answered()

    def _outage_left(self) -> float | None:
        """Seconds until the outage that this error is part of pauses the root, if it is in one."""
        if not (self._terms.pause_on and (limit := self._terms.pause_on.outage)):
            return None
        lasted = self._execution.root.streaks[self._name].failed(self._execution.fence.id)
        return None if lasted is None else limit.total_seconds() - lasted

    async def _pause_root(self, revision: int, reason: str) -> None:
        execution = self._execution
        self._record.save()
        await execution.runtime.commits.pause(Pause(execution.instance.root_id, revision, reason))
