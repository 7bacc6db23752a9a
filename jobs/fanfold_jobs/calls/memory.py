"""Keeping what records fetch and render within a number of bytes.

A record passes stages: each lookup, each PDF, and its document. It enters one only if there is room
for as much as recent records needed there, and holds what it turned out to need until it ends.
"""

import asyncio
from collections import deque
from typing import Literal

from fanfold_contracts.engine.limits import REPLY_BYTES

# A stage may always use this part of the budget. Records in earlier stages, or of another job, can
# then never hold all the memory while they wait for each other or for a receiver that hangs.
ASSURED_SHARE = 1 / 16


class MemoryBudget:
    """The bytes that all of a process's stages share."""

    def __init__(self, limit: int) -> None:
        self.free, self.assured = limit, limit * ASSURED_SHARE
        self.queued: set[Stage] = set()

    def admit_waiting(self) -> None:
        """Later stages come first, since their records are the nearest to giving memory back."""
        has_turn = True
        for stage in sorted(self.queued, key=lambda it: it.position, reverse=True):
            while stage.waiting:
                reservation, waiter = stage.waiting[0]
                if not waiter.cancelled():
                    if not stage.has_room(has_turn):
                        has_turn = False
                        break
                    reservation.resize(stage.expected)
                    waiter.set_result(None)
                stage.waiting.popleft()
            else:
                self.queued.remove(stage)


class Stage:
    """One of a job's lookups, PDFs or its document. Records reach a higher `position` later."""

    def __init__(self, budget: MemoryBudget, position: int) -> None:
        self.budget, self.position = budget, position
        self.held = 0
        self.expected = REPLY_BYTES
        self.waiting: deque[tuple[Reservation, asyncio.Future[None]]] = deque()
        self._is_measured = False

    def has_room(self, has_turn: bool) -> bool:
        return self.held < self.budget.assured or (has_turn and self.expected <= self.budget.free)

    def measured(self, size: int) -> None:
        """A large record raises the estimate at once, and small ones lower it slowly."""
        self.expected = max(size, self.expected * 19 // 20 if self._is_measured else 0)
        self._is_measured = True


class Reservation(asyncio.Semaphore):
    """One record's memory in one stage. A step takes it as its slot, together with `slot`.

    The memory is reserved only once the slot is free, so that the estimate is the latest.
    """

    def __init__(self, stage: Stage, slot: asyncio.Semaphore | None = None) -> None:
        self._stage, self._slot = stage, slot
        self._size = 0
        self._is_filled = False

    def locked(self) -> bool:
        return (self._slot is not None and self._slot.locked()) or self._must_wait

    async def acquire(self) -> Literal[True]:
        stage = self._stage
        if self._is_filled:
            self.free()
        if self._slot:
            await self._slot.acquire()
        if not self._must_wait:
            self.resize(stage.expected)
            return True
        stage.waiting.append((self, waiter := asyncio.get_running_loop().create_future()))
        stage.budget.queued.add(stage)
        try:
            await waiter
        except BaseException:
            self.release()
            raise
        return True

    def release(self) -> None:
        """The call has ended. The memory stays held only if the call has filled it."""
        if self._slot:
            self._slot.release()
        if not self._is_filled:
            self.free()

    def fill(self, size: int) -> None:
        self._stage.measured(size)
        self._settle(size, is_filled=True)

    def free(self) -> None:
        self._settle(0, is_filled=False)

    def resize(self, size: int) -> None:
        self._stage.held += size - self._size
        self._stage.budget.free -= size - self._size
        self._size = size

    @property
    def _must_wait(self) -> bool:
        stage = self._stage
        return bool(stage.waiting) or not stage.has_room(not stage.budget.queued)

    def _settle(self, size: int, *, is_filled: bool) -> None:
        self._is_filled = is_filled
        self.resize(size)
        if self._stage.budget.queued:
            self._stage.budget.admit_waiting()
