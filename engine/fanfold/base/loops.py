"""The one runner of background loops: pacing, jitter, backoff after an error, and shutdown."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable, Coroutine
from time import monotonic
from typing import Any

from fanfold_contracts.engine.errors import FanfoldError

log = logging.getLogger(__name__)

MAX_BACKOFF_SECONDS = 2


class Loop:
    """Calls `once` every so often, and at once when nudged."""

    def __init__(self, once: Callable[[], Awaitable[object]], seconds: float) -> None:
        self._once = once
        self._seconds = seconds
        self._nudged = asyncio.Event()
        self.trouble: str | None = None
        self.busy_since: float | None = None

    def nudge(self) -> None:
        self._nudged.set()

    async def run(self) -> None:
        failures = 0
        clock = asyncio.get_running_loop()
        while True:
            self._nudged.clear()
            started = self.busy_since = monotonic()
            try:
                await self._once()
            except Exception as error:
                lasted = monotonic() - started > 3 * MAX_BACKOFF_SECONDS
                failures = 1 if lasted else failures + 1
                self._report(error, first=failures == 1)
                backoff = min(0.05 * 2 ** min(failures, 10), MAX_BACKOFF_SECONDS)
                await asyncio.sleep(min(backoff, self._seconds) * random.uniform(0.5, 1))
            else:
                failures, self.trouble, self.busy_since = 0, None, None
                timer = clock.call_later(self._seconds * random.uniform(0.9, 1), self.nudge)
                await self._nudged.wait()
                timer.cancel()

    def _report(self, error: Exception, *, first: bool) -> None:
        if not isinstance(error, FanfoldError):
            if first or repr(error) != self.trouble:
                log.error("A background loop failed, and will run again.", exc_info=error)
            self.trouble = repr(error)
        else:
            if first or str(error) != self.trouble:
                log.warning("%s Trying again.", error)
            self.trouble = str(error)


class Tasks:
    """Tasks that somebody owns: kept alive, their errors logged, and ended together."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    def __len__(self) -> int:
        return len(self._tasks)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    async def finish(self, seconds: float) -> None:
        """Wait for the tasks, and for those that they spawn meanwhile."""
        deadline = monotonic() + seconds
        while self._tasks and (left := deadline - monotonic()) > 0:
            await asyncio.wait(self._tasks, timeout=left)

    async def cancel(self, seconds: float = 0.5) -> None:
        for task in self._tasks:
            task.cancel()
        await self.finish(seconds)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("A task failed.", exc_info=error)
