"""A lookup: a read whose reply becomes a template variable."""

import asyncio
import codecs
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from email.message import Message
from functools import partial

import msgspec
import webencodings

from fanfold.base import exact_json
from fanfold.connectors.http.exchange import Reply, Request
from fanfold.connectors.http.fetching import fetch
from fanfold.outcomes import Failed, SlowDown
from fanfold_contracts.engine.limits import REPLY_BYTES
from fanfold_contracts.engine.policies import Rate
from fanfold_contracts.engine.reasons import storable
from fanfold_jobs.calls.endpoint import Endpoint, Granted, described
from fanfold_jobs.calls.pace import Pace
from fanfold_jobs.jobfile import definition
from fanfold_jobs.lookups.cache import Cache
from fanfold_jobs.templates.program import Variables

Load = Callable[[], Awaitable[bytes]]

# A pause or a cancel does not interrupt a call, so a longer wait goes back to the step first.
PERMIT_WAIT_SECONDS = 1


class Lookup(ABC):
    def __init__(
        self, lookup: definition.Lookup, slot: asyncio.Semaphore, rate: Rate, pace: Pace
    ) -> None:
        self.name = lookup.name
        self.retry = lookup.call.retry
        self.slot = slot
        self.rate = None if lookup.cache else rate
        """For the caller to keep to. A cache keeps to it itself, since a hit is no call."""
        self._rate, self._format, self._pace = rate, lookup.format, pace
        self._cache = Cache(lookup.cache) if lookup.cache else None

    async def fetch(self, variables: Variables) -> msgspec.Raw:
        """One try. Raises TryAgain or Failed."""
        identity, load = await self._prepare(variables)
        if self._cache is None:
            return msgspec.Raw(await load())
        key = hashlib.blake2b(identity, digest_size=16).digest()
        return msgspec.Raw(await self._cache.get(key, partial(self._load_at_pace, load)))

    @abstractmethod
    async def _prepare(self, variables: Variables) -> tuple[bytes, Load]:
        """What tells this call from others in a cache, and the call."""

    async def _load_at_pace(self, load: Load) -> bytes:
        line = self._pace.line(self._rate)
        revision = await line.wait(PERMIT_WAIT_SECONDS)
        try:
            loaded = await load()
        except SlowDown as throttle:
            line.refused(revision, throttle.after)
            raise
        line.taken()
        return loaded


class HttpLookup(Lookup):
    def __init__(self, lookup: definition.Lookup, endpoint: Endpoint, pace: Pace) -> None:
        super().__init__(lookup, endpoint.slot, endpoint.rate, pace)
        self._endpoint = endpoint

    async def _prepare(self, variables: Variables) -> tuple[bytes, Load]:
        if body := self._endpoint.body:
            request = self._endpoint.request(variables, body.render(variables), body.content_type)
        else:
            request = self._endpoint.request(variables, None, None)
        return _identity(request) if self._cache else b"", partial(self._load, request)

    async def _load(self, request: Request) -> bytes:
        reply = await fetch(self._endpoint, request, REPLY_BYTES)
        if self._format == "bytes":
            headers = _headers_of(reply)
            file = as_file(reply.body, headers.get_content_type(), headers.get_filename())
            return msgspec.json.encode(file)
        if self._format == "text":
            return msgspec.json.encode(self._as_text(reply))
        body = reply.body.removeprefix(codecs.BOM_UTF8).strip()
        try:
            exact_json.shallow_loads(body)
        except exact_json.TooDeep as depth:
            raise Failed(f"{self._endpoint.key}: the reply is {depth}") from None
        except ValueError:
            reason = described(reply, request, " is not valid JSON")
            raise Failed(f"{self._endpoint.key}: {reason}") from None
        return body

    def _as_text(self, reply: Reply) -> str:
        charset = _headers_of(reply).get_content_charset("utf-8")
        try:
            return webencodings.decode(reply.body, charset, "strict")[0]
        except (LookupError, UnicodeError):
            raise Failed(f"{self._endpoint.key}: the reply is not text in its charset") from None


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


def _identity(request: Request) -> bytes:
    grant = hash(request.grant) if isinstance(request, Granted) else None
    return msgspec.msgpack.encode((str(request.url), request.headers, request.body, grant))


def _headers_of(reply: Reply) -> Message:
    headers = Message()
    headers["Content-Type"] = reply.headers.get("Content-Type", "application/octet-stream")
    headers["Content-Disposition"] = reply.headers.get("Content-Disposition", "")
    return headers
