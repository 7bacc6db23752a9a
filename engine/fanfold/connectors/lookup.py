"""A lookup: a read whose JSON reply becomes a template variable."""

import codecs
import hashlib

import msgspec

from fanfold.connectors import exact_json
from fanfold.connectors.cache import Cache
from fanfold.connectors.endpoint import Endpoint, described
from fanfold.connectors.fetching import fetch
from fanfold.connectors.http import Request
from fanfold.outcomes import Failed
from fanfold.templates.program import Variables
from fanfold_contracts import job
from fanfold_contracts.limits import NESTING, REPLY_BYTES


class Lookup:
    def __init__(self, lookup: job.Lookup, endpoint: Endpoint) -> None:
        self.name = lookup.name
        self.retry = lookup.call.retry
        self.slot = endpoint.slot
        self.rate = endpoint.rate
        self._endpoint = endpoint
        self._cache = Cache(lookup.cache) if lookup.cache else None

    async def fetch(self, variables: Variables) -> msgspec.Raw:
        """One try. Raises TryAgain or Failed."""
        if body := self._endpoint.body:
            request = self._endpoint.request(variables, body.render(variables), body.content_type)
        else:
            request = self._endpoint.request(variables, None, None)
        if self._cache is None:
            return msgspec.Raw(await self._load(request))
        identity = msgspec.msgpack.encode((str(request.url), request.headers, request.body))
        key = hashlib.blake2b(identity, digest_size=16).digest()
        return msgspec.Raw(await self._cache.get(key, lambda: self._load(request)))

    async def _load(self, request: Request) -> bytes:
        reply = await fetch(self._endpoint, request, REPLY_BYTES)
        body = reply.body.removeprefix(codecs.BOM_UTF8).strip()
        try:
            too_deep = exact_json.nested_past(NESTING, exact_json.loads(body), body)
        except RecursionError:
            too_deep = True
        except ValueError:
            reason = described(reply, request, " is not valid JSON")
            raise Failed(f"{self._endpoint.key}: {reason}") from None
        if too_deep:
            raise Failed(f"{self._endpoint.key}: the reply is nested more than {NESTING} deep")
        return body
