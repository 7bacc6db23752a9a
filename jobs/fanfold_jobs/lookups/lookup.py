"""What every kind of lookup has."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Literal

import msgspec

from fanfold.outcomes import SlowDown
from fanfold_jobs.calls.connector import Connector, ConnectorTable
from fanfold_jobs.calls.file import File, size_of
from fanfold_jobs.calls.memory import Stage
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.keys.table import doc
from fanfold_jobs.keys.values import Duration
from fanfold_jobs.lookups.cache import Cache
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.scope import Scope

Load = Callable[[], Awaitable[bytes | File]]

# A pause or a cancel does not interrupt a call, so a longer wait goes back to the step first.
PERMIT_WAIT_SECONDS = 1
# JSON is held as it came, and as Python's objects, which take several times as much.
PARSED_JSON_FACTOR = 5


class LookupTable(ConnectorTable, frozen=True, kw_only=True, tag_field="kind"):
    """The keys that every kind of `[lookups.NAME]` table has."""

    cache: Annotated[Duration, doc("How long a replica keeps a reply.")] | None = None
    format: Annotated[Literal["json", "text", "bytes"], doc("How the reply is read.")] = "json"


class Lookup(Connector, ABC):
    """Fetches the value of the template variable `name` for a record, through a cache if any."""

    def __init__(self, name: str, table: LookupTable, scope: Scope, pools: Pools) -> None:
        super().__init__(table, scope, pools)
        self.name, self._format, self._limiters = name, table.format, pools.limiters
        self.step = step_of(name)
        """The name of its entry in a record's journal."""
        self.gives_file = table.format == "bytes"
        self.memory = Stage(pools.memory, len(scope.variables))
        self._cache = Cache[bytes | File](table.cache) if table.cache else None
        self._rate_of_misses = self.rate
        if self._cache:
            # A hit is no call, so the cache keeps to the rate in the caller's place.
            self.rate = None

    async def fetch(self, variables: Variables) -> msgspec.Raw | File:
        """One try. Raises TryAgain or Failed."""
        identity, load = await self._prepare(variables)
        if self._cache is None:
            value = await load()
        else:
            key = hashlib.blake2b(identity, digest_size=16).digest()
            value = await self._cache.get(key, partial(self._load_at_rate, load))
        return value if isinstance(value, File) else msgspec.Raw(value)

    def memory_of(self, reply: msgspec.Raw | File) -> int:
        """What the reply adds to one record's memory. Records share what the cache holds."""
        if isinstance(reply, File):
            return 0 if self._cache else size_of(reply)
        return len(reply) * (1 if self._cache else PARSED_JSON_FACTOR)

    @abstractmethod
    async def _prepare(self, variables: Variables) -> tuple[bytes, Load]:
        """What tells this call from others in a cache, and the call."""

    async def _load_at_rate(self, load: Load) -> bytes | File:
        assert self._rate_of_misses
        limiter = self._limiters.line(self._rate_of_misses)
        revision = await limiter.wait(PERMIT_WAIT_SECONDS)
        try:
            loaded = await load()
        except SlowDown as throttle:
            limiter.refused(revision, throttle.after)
            raise
        limiter.taken()
        return loaded


def step_of(lookup: str) -> str:
    return f"lookup {lookup}"
