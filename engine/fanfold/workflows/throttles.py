"""What an attempt waits for before its call: a slot, a permit, the lease, and a root that runs."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from fanfold.outcomes import Postponed, SlowDown
from fanfold.runtime.control_cache import RootState
from fanfold.runtime.lease import Lease
from fanfold.runtime.permits import PermitQueue
from fanfold.workflows.queue_time import QueueTime

T = TypeVar("T")


class Throttles:
    """The waits of one step's attempts. A pause or a cancel ends each with `Postponed`."""

    __slots__ = ("_lease", "_line", "_queue_time", "_revision", "_root", "_stoppable")

    def __init__(
        self,
        root: RootState,
        lease: Lease,
        line: PermitQueue | None,
        queue_time: QueueTime,
        stoppable: bool,
    ) -> None:
        self._root, self._lease, self._line = root, lease, line
        self._queue_time, self._stoppable = queue_time, stoppable
        self._revision = 0

    @property
    def stopped(self) -> bool:
        control = self._root.control
        return self._stoppable and (control.paused or control.cancelled)

    @property
    def may_call(self) -> bool:
        """Nothing has happened since `wait` that would have made it wait longer."""
        return not self.stopped and (self._line is None or self._line.revision == self._revision)

    @property
    def needs_no_permit(self) -> bool:
        return self._line is None or self._line.is_open

    def take(self, slot: asyncio.Semaphore) -> Awaitable[bool]:
        return self._queue_for(slot.acquire) if slot.locked() else slot.acquire()

    async def wait(self) -> None:
        if line := self._line:
            self._revision = line.revision if line.is_open else await self._queue_for(line.wait)
        await self._lease.held()
        if self.stopped:
            raise Postponed

    def report(self, throttle: SlowDown | None) -> None:
        """Tell the other calls under the rate how this one was received."""
        if self._line and throttle:
            self._line.refused(self._revision, throttle.after)
        elif self._line:
            self._line.taken()

    async def _queue_for(self, turn: Callable[[], Awaitable[T]]) -> T:
        if self.stopped:
            raise Postponed
        interruptible, limit = self._root.interruptible, asyncio.timeout(None)
        try:
            async with limit:
                if self._stoppable:
                    interruptible.add(limit)
                with self._queue_time:
                    return await turn()
        except TimeoutError:
            raise Postponed from None
        finally:
            interruptible.discard(limit)
