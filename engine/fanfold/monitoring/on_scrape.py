"""A figure that a server holds, read when a scrape asks for it."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic
from typing import Generic, TypeVar

from fanfold.base.loops import Tasks
from fanfold_contracts.engine.errors import FanfoldError

T = TypeVar("T")

FRESH_SECONDS = 2
PATIENCE_SECONDS = 2


class OnScrape(Generic[T]):
    """However many scrapes come, the server has one question open at most."""

    def __init__(self, read: Callable[[], Awaitable[T | None]], tasks: Tasks) -> None:
        self._read = read
        self._tasks = tasks
        self._asking: asyncio.Task[None] | None = None
        self._fresh_until = 0.0
        self.value: T | None = None

    async def refresh(self) -> None:
        """Leave no value if the server is slow to give one: an old one would hide an outage."""
        if monotonic() < self._fresh_until:
            return
        if self._asking is None or self._asking.done():
            self.value = None
            self._asking = self._tasks.spawn(self._ask())
        await asyncio.wait([self._asking], timeout=PATIENCE_SECONDS)

    async def _ask(self) -> None:
        with suppress(FanfoldError):
            self.value = await self._read()
        self._fresh_until = monotonic() + FRESH_SECONDS
