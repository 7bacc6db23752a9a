"""The rate of each of a job's calls, and keeping to it where no step does."""

import asyncio
import math
from datetime import timedelta
from time import monotonic
from typing import Protocol

from fanfold_contracts.engine.policies import Rate
from fanfold_jobs.jobfile.definition import Call


def rate_of(job: str, key: str, call: Call) -> Rate:
    """A call with no limit has a rate too, under which replicas share what throttling they meet."""
    return Rate(f"{job}\n{key}", call.rate or math.inf)


class RateLimiter(Protocol):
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
        """There is no step to go back to, so it waits however long it takes."""
        at = max(self._next_call, monotonic())
        self._next_call = at + self._interval
        await asyncio.sleep(at - monotonic())
        return 0

    def taken(self) -> None:
        pass

    def refused(self, revision: int, after: timedelta | None) -> None:
        """The refused call's own wait is enough."""
