"""One stay of an instance in a process: from its load until it ends, unloads or is fenced out."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import TYPE_CHECKING, Any, NoReturn, Self

from fanfold.base import values
from fanfold.monitoring.ambient import current_instance
from fanfold.monitoring.meter import Meter
from fanfold.outcomes import Cancelled, Failed
from fanfold.runtime.commits import Commits
from fanfold.runtime.control_cache import ControlCache
from fanfold.runtime.lease import Lease
from fanfold.runtime.permits import Permits
from fanfold.workflows.app import App
from fanfold.workflows.branches import Branches, current_branches
from fanfold.workflows.invoke import Restarting, end_as, invoke
from fanfold.workflows.journal import Journal
from fanfold.workflows.queue_time import QueueTime
from fanfold.workflows.transaction import sent_in_transaction
from fanfold_contracts.engine.ids import derive_id
from fanfold_contracts.engine.policies import Event
from fanfold_contracts.engine.reasons import storable
from fanfold_contracts.engine.states import Outcome
from fanfold_store.control.controls import Control
from fanfold_store.control.tracking import TrackingEvent
from fanfold_store.fan_outs.leftovers import Leftovers
from fanfold_store.instances import parking
from fanfold_store.instances.instances import End, Restart, Unload
from fanfold_store.instances.ownership import Loaded

if TYPE_CHECKING:
    from fanfold.monitoring.tracer import Tracer

log = logging.getLogger(__name__)

# Time for sibling branches to reach their next call before the instance counts as idle.
SETTLE_SECONDS = 0.001
# A busy loop passes that time in one turn, and each level of nested branches takes a few.
SETTLE_TURNS = 20
RECHECK_SECONDS = 1
LATE_ANSWER_SECONDS = 30


class Unloading(BaseException):
    """Raised by a durable call that is made while its instance unwinds."""


@dataclass(frozen=True)
class Runtime:
    app: App
    commits: Commits
    lease: Lease
    controls: ControlCache
    permits: Permits
    resources: Mapping[type[Any], object]
    public_url: Callable[[], str]
    meter: Meter
    tracer: "Tracer | None"


class Execution:
    _branches: Branches

    def __init__(self, instance: Loaded, runtime: Runtime) -> None:
        self.instance = instance
        self.fence = instance.fence
        self.runtime = runtime
        self.journal = Journal(instance, runtime.commits, self.lose_lock, self.park)
        self.root = runtime.controls.root(instance.control)
        self.span = runtime.tracer.span_of(instance) if runtime.tracer else None
        self._held = False
        self._began_cancelled = instance.control.cancelled and not instance.journal
        self.is_parent = instance.is_parent
        self._clock_offset = instance.now - monotonic()
        self._names: set[str] = set()
        self._open_attempts = 0
        self.awaited_answers = 0
        """Open calls of steps that must happen once."""
        self._suspended: dict[asyncio.Future[None], float | None] = {}
        self.queue_time = QueueTime()
        self._turns_to_settle = 0
        self._settling = False
        self._leaving = False
        self._ending = False
        self._closed = False
        self._unload: Unload | None = None
        self.next_life: Restart | None = None
        self._task: asyncio.Task[None] | None = None

    def start(self) -> asyncio.Task[None]:
        self._task = asyncio.create_task(self._run())
        return self._task

    def now(self) -> float:
        """The database's time."""
        return monotonic() + self._clock_offset

    @property
    def control(self) -> Control:
        return self.root.control

    def track(self, event: Event, detail: str = "") -> None:
        if event in self.root.control.tracked:
            root_id = self.instance.root_id
            self.journal.note(
                TrackingEvent(root_id, self.fence.id, self.now(), event, storable(detail))
            )

    def check_not_cancelled(self) -> None:
        if self.control.cancelled:
            raise Cancelled(self.control.reason)

    def id_of(self, kind: str, name: str) -> str:
        """An id for what a call makes. After a restart the same name makes a new one."""
        restarts = self.instance.restarts
        return derive_id(kind, self.fence.id, name, *([str(restarts)] if restarts else []))

    def take_name(self, name: str) -> None:
        self.check_open()
        if sent_in_transaction.get() is not None:
            raise Failed(f"A transaction may send in dialogs, but make no call such as {name!r}.")
        if values.checked_name(name, "A durable call") in self._names:
            raise Failed(f"The name {name!r} is used by two durable calls.")
        self._names.add(name)

    def call(self, name: str) -> Self:
        """For `with`. The instance unloads only when each of its open calls is parked."""
        self.take_name(name)
        return self

    def __enter__(self) -> None:
        self._branches.begin_call()

    def __exit__(self, *_: object) -> None:
        self._branches.end_call()
        self.schedule_idle_check()

    async def begin_attempt(self) -> None:
        """From here to `end_attempt`, a drain waits for the instance."""
        self.check_open()
        while self._leaving:
            await self.suspend(None)
        self._open_attempts += 1

    def end_attempt(self) -> None:
        self._open_attempts -= 1
        self.schedule_idle_check()

    def check_open(self) -> None:
        if self._closed or self._ending:
            raise Unloading

    async def suspend(
        self, until: float | None, *, held: bool = False, watchful: bool = False
    ) -> None:
        """Wait as a row, if every branch can. If not, come back then, or soon if `watchful`."""
        self.check_open()
        seconds = RECHECK_SECONDS if until is None else max(until - self.now(), 0)
        loop = asyncio.get_running_loop()
        self._suspended[woken := loop.create_future()] = until
        timer = loop.call_later(
            min(seconds, RECHECK_SECONDS) if watchful else seconds,
            lambda: None if woken.done() else woken.set_result(None),
        )
        self._held |= held
        self.schedule_idle_check()
        try:
            await woken
        finally:
            timer.cancel()
            del self._suspended[woken]

    def leave_soon(self) -> None:
        self._leaving = True
        self.schedule_idle_check()

    def unload(self, wake_at: float | None, parked: str | None = None) -> None:
        if not self._closed:
            held, excused = self._held and not parked, self.queue_time.take(0)
            self._unload = Unload(self.fence.id, wake_at, held, parked, excused)
            self.abort()

    def abort(self) -> None:
        if not self._closed and self._task:
            self._closed = True
            self._task.cancel()

    def lose_lock(self) -> None:
        """An open call may still get its answer, which settles the doubt that it would leave."""
        if self.awaited_answers and not self._closed and self._task:
            self._closed = True
            asyncio.get_running_loop().call_later(LATE_ANSWER_SECONDS, self._task.cancel)
        self.abort()

    def fenced_out(self) -> NoReturn:
        self.lose_lock()
        raise Unloading

    def park(self, reason: str) -> NoReturn:
        """Park it, for as long as the code cannot go on from its record."""
        if not self._ending:
            log.warning("The instance %s is parked. %s", self.fence.id, reason)
            self.unload(self.now() + parking.RETRY_SECONDS, storable(reason))
        raise Unloading

    def restart(self, argument: bytes) -> NoReturn:
        self.check_open()
        # One life follows a cancel, since it may be the one to undo. More could spin for ever.
        if self._began_cancelled:
            self.check_not_cancelled()
        self.next_life = Restart(self.fence.id, argument)
        raise Restarting

    async def settle_leftovers(self, fan_out_id: str | None, outcome: Outcome, reason: str) -> None:
        left = Leftovers(self.fence.id, self.fence.epoch, fan_out_id, outcome, storable(reason))
        while more := await self.runtime.commits.leftovers(left):
            pass
        if more is None:
            self.fenced_out()

    def schedule_idle_check(self) -> None:
        """A branch has moved, so the instance may have become idle, or may not stay so."""
        self._turns_to_settle = SETTLE_TURNS
        if (self._suspended or self._leaving) and not (self._closed or self._settling):
            self._settling = True
            asyncio.get_running_loop().call_later(SETTLE_SECONDS, self._unload_if_idle)

    def _unload_if_idle(self) -> None:
        self._settling = False
        if self._ending or self._closed:
            return
        if self._leaving:
            if not self._open_attempts:
                self.unload(self.now())
        elif len(self._suspended) == self._branches.open_calls > 0 and self._branches.all_in_calls:
            if self._turns_to_settle:
                self._turns_to_settle -= 1
                self._settling = True
                asyncio.get_running_loop().call_soon(self._unload_if_idle)
                return
            self.track(Event.IDLE)
            self.unload(
                min((at for at in self._suspended.values() if at is not None), default=None)
            )

    async def _run(self) -> None:
        current_instance.set(self.instance)
        self._branches = Branches(self.schedule_idle_check)
        current_branches.set(self._branches)
        try:
            way = await invoke(self)
            self.check_open()
            self._ending = True
            error = way.error if isinstance(way, End) else None
            if self.is_parent:
                reason = error or "Its parent ended without sending it."
                await self.settle_leftovers(None, Outcome.CANCELLED, reason)
        except (asyncio.CancelledError, Unloading, BaseExceptionGroup):
            if not self._closed:
                raise
            if self._unload:
                await self._absorb_cancel()
                await self._leave(self._unload)
            return
        finally:
            # Branches that the workflow left behind would hold it in memory until their time.
            for woken in self._suspended:
                woken.cancel()
            self._branches.detach()
        self._closed = True
        if isinstance(way, End):
            self.track(Event.COMPLETED, f"{way.state}: {error}" if error else way.state)
        if refusal := await self.journal.leave(way):
            await self.journal.leave(end_as(self, Outcome.FAILED, str(refusal)))
        self.journal.detach()

    async def _leave(self, unload: Unload) -> None:
        if not (unload.parked and self.control.cancelled):
            self.track(Event.UNLOADED)
            await self.journal.leave(unload)
            return
        reason = f"{self.control.reason} It was parked, and could undo nothing. {unload.parked}"
        end = end_as(self, Outcome.CANCELLED, reason)
        with suppress(Unloading):
            await self.settle_leftovers(None, Outcome.CANCELLED, self.control.reason or "")
            self.track(Event.COMPLETED, f"{end.state}: {end.error}")
            await self.journal.leave(end)

    async def _absorb_cancel(self) -> None:
        """The cancel that closed the instance is still to come if `Unloading` unwound it first."""
        try:
            await asyncio.sleep(0)
        except asyncio.CancelledError:
            return
