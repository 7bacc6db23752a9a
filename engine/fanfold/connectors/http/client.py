"""HTTP calls for the steps of one's own workflow, which raise the engine's outcomes."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Self
from urllib.parse import urlencode

from msgspec import DecodeError, json, to_builtins

from fanfold.base.text import scalar_text
from fanfold.connectors.http.exchange import (
    IDEMPOTENCY_HEADER,
    HttpPool,
    Reply,
    Request,
    described,
)
from fanfold.connectors.http.fetching import whole_reply
from fanfold.connectors.http.oauth2 import AccessToken, Grant, OAuth2
from fanfold.connectors.http.plain_request import plain_request
from fanfold.connectors.http.sending import error_of_send
from fanfold.connectors.http.urls import WEB
from fanfold.outcomes import Failed
from fanfold_contracts.engine.limits import REPLY_BYTES


class HttpClient:
    """Use it with `async with`. Each call is one try, bounded by `timeout`."""

    def __init__(
        self,
        *,
        headers: Mapping[str, str] | None = None,
        oauth2: OAuth2 | None = None,
        timeout: timedelta = timedelta(seconds=30),
    ) -> None:
        self._http, self._headers, self._seconds = HttpPool(), headers, timeout.total_seconds()
        self._via = AccessToken(_grant(oauth2), self._http, self._seconds) if oauth2 else self._http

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
        self,
        url: str,
        body: object,
        idempotency_key: str | None = None,
        *,
        method: str = "POST",
        form: bool = False,
    ) -> Any:
        """Send JSON, or a mapping as a `form`, and return the reply's JSON, if it has any.

        With no definite answer it raises `OutcomeUnknown`.
        """
        request = plain_request(url, WEB, self._headers)
        try:
            request.method, request.body = method, _form(body) if form else json.encode(body)
        except (TypeError, ValueError, RecursionError) as problem:
            # Any other error would leave a step that runs once in doubt.
            kind = "a form" if form else "JSON"
            raise Failed(f"the body cannot be sent as {kind}: {problem}") from None
        request.headers["Content-Type"] = (
            f"application/{'x-www-form-urlencoded' if form else 'json'}"
        )
        if idempotency_key is not None:
            request.headers[IDEMPOTENCY_HEADER] = json.encode(idempotency_key).decode()
        reply = await self._exchange(request, REPLY_BYTES, None)
        if error := error_of_send(reply, request, idempotent=idempotency_key is not None):
            raise error
        try:
            return json.decode(reply.text)
        except (DecodeError, RecursionError):
            # It was accepted all the same, so this must not look like a failure.
            return None

    async def _exchange(self, request: Request, limit: int, host: str | None) -> Reply:
        host = host or str(request.url.origin())
        return await self._via.exchange(request, host=host, timeout=self._seconds, limit=limit)


def _grant(oauth2: OAuth2) -> Grant:
    url = plain_request(oauth2.token_url, WEB, None).url
    fields = oauth2.params | ({"scope": oauth2.scope} if oauth2.scope else {})
    login = oauth2.client_id, oauth2.client_secret
    return Grant(url, str(url.origin()), *login, tuple(fields.items()), oauth2.in_body, ())


def _form(body: object) -> bytes:
    if not isinstance(body, Mapping):
        raise TypeError("it is no mapping")
    fields = [
        (name, scalar_text(each, name))
        for name, value in to_builtins(body).items()
        for each in (value if isinstance(value, list | tuple) else [value])
    ]
    return urlencode(fields).encode()
