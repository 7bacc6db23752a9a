"""Keeping to a rate where no step does: in a lookup's cache, and in a preview."""

import asyncio
from datetime import timedelta
from time import monotonic
from typing import Protocol

from fanfold_contracts.engine.policies import Rate


class RateLimiter(Protocol):
    """Hands out the permits of one rate, and slows down when the other side refuses a call."""

    async def wait(self, patience: float | None = None) -> int: ...

    def taken(self) -> None: ...

    def refused(self, revision: int, after: timedelta | None) -> None: ...


class RateLimiters(Protocol):
    def line(self, rate: Rate) -> RateLimiter: ...


class LocalRateLimiters:
    """For a process that has no store, and so no others to share the rate with."""

    def __init__(self) -> None:
        self._lines: dict[Rate, RateLimiter] = {}

    def line(self, rate: Rate) -> RateLimiter:
        return self._lines.setdefault(rate, _LocalRateLimiter(1 / rate.per_second))


class _LocalRateLimiter:
    def __init__(self, interval: float) -> None:
        self._interval, self._next_call = interval, 0.0

    async def wait(self, patience: float | None = None) -> int:
        """There is no step to go back to, so the wait ignores `patience`."""
        at = max(self._next_call, monotonic())
        self._next_call = at + self._interval
        await asyncio.sleep(at - monotonic())
        return 0

    def taken(self) -> None:
        pass

    def refused(self, revision: int, after: timedelta | None) -> None:
        """The refused call's own wait is enough."""
