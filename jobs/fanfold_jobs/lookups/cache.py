"""Replies kept for a while, with one call for all who want the same one."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Generic, TypeVar

from fanfold_contracts.engine.limits import MIB
from fanfold_jobs.calls.file import File, size_of

Value = TypeVar("Value", bound=bytes | File)

MAX_ENTRIES = 10_000
MAX_BYTES = 32 * MIB


class Cache(Generic[Value]):
    """Keeps values for a lifetime, within a number and a size, dropping the least recently used."""

    def __init__(self, lifetime: timedelta) -> None:
        self._lifetime = lifetime.total_seconds()
        self._kept: OrderedDict[bytes, tuple[float, Value]] = OrderedDict()
        self._bytes = 0
        self._loading: dict[bytes, asyncio.Task[Value]] = {}

    async def get(self, key: bytes, load: Callable[[], Awaitable[Value]]) -> Value:
        if kept := self._kept.get(key):
            expires, value = kept
            if time.monotonic() < expires:
                self._kept.move_to_end(key)
                return value
            self._drop(key)
        if key not in self._loading:
            task = self._loading[key] = asyncio.create_task(self._load(key, load))
            # If every waiter is cancelled, nobody else looks at the error.
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(self._loading[key])

    async def _load(self, key: bytes, load: Callable[[], Awaitable[Value]]) -> Value:
        try:
            value = await load()
        finally:
            del self._loading[key]
        self._kept[key] = time.monotonic() + self._lifetime, value
        self._bytes += size_of(value)
        while len(self._kept) > MAX_ENTRIES or self._bytes > MAX_BYTES:
            self._drop(next(iter(self._kept)))
        return value

    def _drop(self, key: bytes) -> None:
        self._bytes -= size_of(self._kept.pop(key)[1])
