"""This process's share of each rate."""

import asyncio
import math
from collections import defaultdict, deque
from time import monotonic

from fanfold_contracts.policies import Rate
from fanfold_store import rates
from fanfold_store.store import Store

GRANT_SECONDS = 0.1
# A permit that was not used in time is dropped, or a stall would end in a burst.
STALE_SECONDS = 0.25


class _Line:
    def __init__(self) -> None:
        self.waiting = 0
        self.asking = asyncio.Lock()
        self.times: deque[float] = deque()
        self.last_time = 0.0
        self.slowed_at = 0.0


class Permits:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lines: defaultdict[Rate, _Line] = defaultdict(_Line)

    async def wait(self, rate: Rate) -> None:
        line = self._lines[rate]
        while True:
            line.waiting += 1
            try:
                async with line.asking:
                    if not line.times:
                        await self._ask(line, rate)
                    at = line.times.popleft()
            finally:
                line.waiting -= 1
            if (wait := at - monotonic()) > 0:
                await asyncio.sleep(wait)
            if monotonic() - at < STALE_SECONDS:
                return

    async def slow_down(self, rate: Rate) -> None:
        line = self._lines[rate]
        if monotonic() - line.slowed_at > 1:
            line.slowed_at = monotonic()
            await self._store.persist(rates.slow_down, rate)

    async def _ask(self, line: _Line, rate: Rate) -> None:
        # Asking far ahead would put this replica's whole line before the others' first.
        await asyncio.sleep(line.last_time - GRANT_SECONDS / 2 - monotonic())
        count = min(line.waiting, math.ceil(rate.per_second * GRANT_SECONDS))
        offsets = await self._store.persist(rates.grant, rate, count)
        now = monotonic()
        line.times.extend(now + offset for offset in offsets)
        line.last_time = line.times[-1]
