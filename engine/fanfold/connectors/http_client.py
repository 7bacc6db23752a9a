"""JSON over HTTP for the steps of one's own workflow, with the outcomes that a job's calls have."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Self

from msgspec import DecodeError, json

from fanfold.connectors.endpoint import described
from fanfold.connectors.fetching import whole_reply
from fanfold.connectors.http import Http, Reply, Request
from fanfold.connectors.plain_request import plain_request
from fanfold.connectors.verdict import Verdict
from fanfold.outcomes import Failed
from fanfold.templates.address import WEB
from fanfold.templates.scope import Scope
from fanfold_contracts.job import IDEMPOTENCY_HEADER, ReplyRules
from fanfold_contracts.limits import REPLY_BYTES


class HttpClient:
    """Use it with `async with`. Each call is one try, bounded by `timeout`."""

    def __init__(
        self,
        *,
        headers: Mapping[str, str] | None = None,
        timeout: timedelta = timedelta(seconds=30),
    ) -> None:
        self._http, self._headers, self._seconds = Http(), headers, timeout.total_seconds()

    async def __aenter__(self) -> Self:
        await self._http.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.__aexit__()

    async def get(self, url: str) -> Any:
        """The reply's JSON. Raises `TryAgain` or `Failed`."""
        request = plain_request(url, WEB, self._headers)
        reply = await whole_reply(self._exchange, request, REPLY_BYTES)
        try:
            return json.decode(reply.text)
        except (DecodeError, RecursionError):
            raise Failed(described(reply, request, " is not valid JSON")) from None

    async def send(
        self, url: str, body: object, idempotency_key: str | None = None, *, method: str = "POST"
    ) -> Any:
        """Send JSON, and return the reply's, if any. With no definite answer: `OutcomeUnknown`."""
        request = plain_request(url, WEB, self._headers)
        try:
            request.method, request.body = method, json.encode(body)
        except (TypeError, ValueError, RecursionError) as problem:
            # Any other error would leave a step that runs once in doubt.
            raise Failed(f"the body cannot be sent as JSON: {problem}") from None
        request.headers["Content-Type"] = "application/json"
        if idempotency_key is not None:
            request.headers[IDEMPOTENCY_HEADER] = json.encode(idempotency_key).decode()
        reply = await self._exchange(request, REPLY_BYTES, None)
        verdict = Verdict(ReplyRules(), Scope("", ()), idempotent=idempotency_key is not None)
        verdict.judge(reply, request, {})
        try:
            return json.decode(reply.text)
        except (DecodeError, RecursionError):
            # It was accepted all the same, so this must not look like a failure.
            return None

    async def _exchange(self, request: Request, limit: int, host: str | None) -> Reply:
        host = host or str(request.url.origin())
        return await self._http.exchange(request, host=host, timeout=self._seconds, limit=limit)
