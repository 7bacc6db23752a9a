"""A lookup: a read whose reply becomes a template variable."""

import asyncio
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from functools import partial

import msgspec

from fanfold.outcomes import SlowDown
from fanfold_contracts.engine.policies import Rate
from fanfold_contracts.engine.reasons import storable
from fanfold_jobs.calls.rate_limits import RateLimiters
from fanfold_jobs.jobfile import definition
from fanfold_jobs.lookups.cache import Cache
from fanfold_jobs.templates.program import Variables

Load = Callable[[], Awaitable[bytes]]

# A pause or a cancel does not interrupt a call, so a longer wait goes back to the step first.
PERMIT_WAIT_SECONDS = 1


class Lookup(ABC):
    def __init__(
        self, lookup: definition.Lookup, slot: asyncio.Semaphore, rate: Rate, limiters: RateLimiters
    ) -> None:
        self.name = lookup.name
        self.retry = lookup.call.retry
        self.slot = slot
        self.rate = None if lookup.cache else rate
        """For the caller to keep to. A cache keeps to it itself, since a hit is no call."""
        self._rate, self._format, self._limiters = rate, lookup.format, limiters
        self._cache = Cache(lookup.cache) if lookup.cache else None

    async def fetch(self, variables: Variables) -> msgspec.Raw:
        """One try. Raises TryAgain or Failed."""
        identity, load = await self._prepare(variables)
        if self._cache is None:
            return msgspec.Raw(await load())
        key = hashlib.blake2b(identity, digest_size=16).digest()
        return msgspec.Raw(await self._cache.get(key, partial(self._load_at_rate, load)))

    @abstractmethod
    async def _prepare(self, variables: Variables) -> tuple[bytes, Load]:
        """What tells this call from others in a cache, and the call."""

    async def _load_at_rate(self, load: Load) -> bytes:
        line = self._limiters.line(self._rate)
        revision = await line.wait(PERMIT_WAIT_SECONDS)
        try:
            loaded = await load()
        except SlowDown as throttle:
            line.refused(revision, throttle.after)
            raise
        line.taken()
        return loaded


def as_file(
    content: bytes, content_type: str = "application/octet-stream", name: str | None = None
) -> dict[str, object]:
    """JSON has no bytes, so the content goes in as Base64."""
    return {
        "base64": content,
        "size": len(content),
        "content_type": content_type,
        "filename": storable(name) if name else None,
    }
