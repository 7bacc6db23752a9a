"""Keeping to a rate where no step does it."""

import asyncio
from time import monotonic
from typing import Protocol

from fanfold_contracts.policies import Rate


class Pace(Protocol):
    async def wait(self, rate: Rate) -> None: ...

    async def slow_down(self, rate: Rate) -> None: ...


class LonePace:
    """For a process that has no store, and so no others to share the rate with."""

    def __init__(self) -> None:
        self._next_call: dict[Rate, float] = {}

    async def wait(self, rate: Rate) -> None:
        at = max(self._next_call.get(rate, 0), monotonic())
        self._next_call[rate] = at + 1 / rate.per_second
        await asyncio.sleep(at - monotonic())

    async def slow_down(self, rate: Rate) -> None:
        """The refused call's own wait is enough."""
