"""A recorded call with retries, and what may be said about an effect that must happen once."""

from __future__ import annotations

import asyncio
import random
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import TYPE_CHECKING

from msgspec import Struct, json
from tenacity import AsyncRetrying, retry_if_exception_type, stop_never

from fanfold.outcomes import Failed, OutcomeUnknown, TryAgain, outcome_of
from fanfold.workflows import values
from fanfold_contracts.limits import RECORDED_VALUE_BYTES
from fanfold_contracts.reasons import describe, storable
from fanfold_contracts.retry import Retry
from fanfold_contracts.states import Outcome
from fanfold_store.steps import TRYING, Entry

if TYPE_CHECKING:
    from fanfold.workflows.execution import Execution

# A longer wait between attempts unloads the instance.
IN_MEMORY_SECONDS = 2
INTERRUPTED = "The process stopped before the answer was recorded."


class Progress(Struct, omit_defaults=True):
    spent: int = 0
    """Attempts that count against the limit."""
    due_at: float = 0
    marked_at: float = 0
    """When the first attempt with no definite answer began."""
    doubt: str = ""
    """What happened to it."""


class _Again(Exception):
    pass


_progress_of = json.Decoder(Progress).decode


class Step:
    """With `once`, an attempt that has no definite answer marks the step, and a marked step ends
    only as completed or unknown. It is tried again only while the receiver `remembers` its key."""

    def __init__(
        self,
        execution: Execution,
        name: str,
        call: Callable[[], Awaitable[object]],
        *,
        retry: Retry,
        timeout: timedelta | None = None,
        once: bool = False,
        remembered: timedelta | None = None,
        slot: asyncio.Semaphore | None = None,
        resumable: bool = False,
    ) -> None:
        self._execution = execution
        self._journal = execution.journal
        self._name = name
        self._call = call
        self._retry = retry
        self._timeout = timeout
        self._once = once
        self._remembered = remembered.total_seconds() if remembered else 0
        self._slot = slot
        self._resumable = resumable
        entry = self._journal.entries.get(name)
        self._progress = _progress_of(entry.value) if entry else Progress()
        self._attempts = entry.attempts if entry else 0
        self._intended = False

    def made_progress(self) -> None:
        """A long call got somewhere, so its next failure is its first."""
        self._progress.spent = 0

    async def run(self) -> None:
        """Leave the step's final entry in the journal."""
        try:
            if self._progress.due_at:
                await self._pause(self._progress.due_at - self._execution.now())
            try:
                await self._attempt()
            except _Again:
                await self._keep_trying()
        except BaseException:
            if self._intended:
                self._record_progress()
            raise

    async def _keep_trying(self) -> None:
        def remaining(_: object) -> float:
            return self._progress.due_at - self._execution.now()

        await self._pause(remaining(None))
        await AsyncRetrying(
            retry=retry_if_exception_type(_Again),
            wait=remaining,
            sleep=self._pause,
            stop=stop_never,
            reraise=True,
        )(self._attempt)

    async def _pause(self, seconds: float) -> None:
        if seconds <= IN_MEMORY_SECONDS:
            await asyncio.sleep(seconds)
            return
        await self._execution.park(self._progress.due_at)

    async def _attempt(self) -> None:
        if not self._may_call(self._execution.now()):
            self._conclude(Outcome.UNKNOWN, "")
            return
        await self._journal.recorded()
        # Writes commit in order, so a slot's last outcome is safe no later than its next intent,
        # and a crash leaves one unknown a slot at most.
        if self._slot:
            await self._execution.queue_for(self._slot.acquire())
        try:
            await self._attempt_in_slot()
        finally:
            if self._slot:
                self._slot.release()

    async def _attempt_in_slot(self) -> None:
        execution = self._execution
        await execution.begin_attempt()
        if self._resumable:
            execution.end_attempt()
        try:
            if self._once:
                self._record_intent()
                await self._journal.recorded()
            await execution.around.lease.held()
            execution.check_open()
            if self._may_call(execution.now()):
                await self._call_and_judge()
            else:
                self._conclude(Outcome.UNKNOWN, "")
        finally:
            if not self._resumable:
                execution.end_attempt()

    async def _call_and_judge(self) -> None:
        began = self._execution.now()
        self._attempts += self._once
        try:
            result = await self._call_in_time()
        except TryAgain as error:
            self._try_again(str(error), error.after)
        except Exception as error:
            outcome = outcome_of(error)
            reason = str(error) if outcome else describe(error)
            if outcome in (Outcome.FAILED, Outcome.SKIPPED):
                self._conclude(outcome, reason)
            else:
                self._mark(began, reason)
                self._try_again(reason, None)
        except BaseException:
            self._mark(began, INTERRUPTED)
            raise
        else:
            self._complete(result, began)

    async def _call_in_time(self) -> object:
        if self._timeout is None:
            return await self._call()
        limit = asyncio.timeout(self._timeout.total_seconds())
        try:
            async with limit:
                return await self._call()
        except TimeoutError:
            if not limit.expired():
                raise
            raise OutcomeUnknown(f"No answer within {self._timeout.total_seconds():g} s.") from None

    def _may_call(self, at: float) -> bool:
        marked_at = self._progress.marked_at
        return not marked_at or bool(self._remembered and at < marked_at + self._remembered)

    def _mark(self, began: float, doubt: str) -> None:
        if self._once and not self._progress.marked_at:
            self._progress.marked_at, self._progress.doubt = began, storable(doubt)

    def _try_again(self, reason: str, after: timedelta | None) -> None:
        progress = self._progress
        wait = after.total_seconds() if after else 0
        # A source has no deadline to end its waiting, so each of its failures spends an attempt.
        if after is None or self._resumable:
            progress.spent += 1
            wait = max(wait, self._retry.wait_after(progress.spent) * random.uniform(0.8, 1))
        progress.due_at = self._execution.now() + wait
        if progress.spent >= self._retry.attempts or not self._may_call(progress.due_at):
            return self._conclude(Outcome.FAILED, reason)
        self._record_progress()
        raise _Again

    def _complete(self, result: object, began: float) -> None:
        try:
            value = values.encode(result, f"The result of {self._name!r}", RECORDED_VALUE_BYTES)
        except Failed as problem:
            self._mark(began, str(problem))
            self._conclude(Outcome.FAILED, str(problem))
        else:
            self._record(Outcome.COMPLETED, value, self._attempts, marked=self._once)

    def _conclude(self, outcome: Outcome, reason: str) -> None:
        marked, doubt = bool(self._progress.marked_at), self._progress.doubt
        reason = storable(reason)
        if marked:
            outcome = Outcome.UNKNOWN
            reason = doubt if reason in ("", doubt) else f"{doubt} Later: {reason}"
        self._record(outcome, json.encode(storable(reason)), self._attempts, marked=marked)

    def _record_intent(self) -> None:
        """Record what will be true if the process dies during the call."""
        progress = self._progress
        if_interrupted = Progress(
            spent=progress.spent,
            marked_at=progress.marked_at or self._execution.now(),
            doubt=progress.doubt or INTERRUPTED,
        )
        self._record(TRYING, json.encode(if_interrupted), self._attempts + 1, marked=True)
        self._intended = True

    def _record_progress(self) -> None:
        marked = bool(self._progress.marked_at)
        self._record(TRYING, json.encode(self._progress), self._attempts, marked=marked)

    def _record(self, state: str, value: bytes, attempts: int, *, marked: bool) -> None:
        self._intended = False
        instance_id = self._execution.fence.id
        self._journal.record(Entry(instance_id, self._name, state, value, attempts, marked))
