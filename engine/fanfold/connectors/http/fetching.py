"""One try at reading something. A read has no effect, so whatever may pass is TryAgain."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from yarl import URL

from fanfold.connectors.http.exchange import Reply, Request, described
from fanfold.connectors.http.throttling import is_temporary_refusal, try_again
from fanfold.connectors.http.urls import quoted
from fanfold.outcomes import Failed, OutcomeUnknown, TryAgain, Unauthorized
from fanfold_contracts.engine.limits import MIB

_MAX_REDIRECTS = 10
_WITHOUT_CREDENTIALS = " after a link to another scheme, host or port, which gets no credentials"

Exchange = Callable[[Request, int, str | None], Awaitable[Reply]]
"""Takes the most bytes to read, and what to call the host if it is not the request's own."""


class ServerFault(TryAgain):
    """A 500, which is also how some servers refuse a request that they did not expect."""


def resolved(base: URL, reference: str) -> URL:
    """Where a server's link leads."""
    try:
        url = base.join(URL(quoted(reference.strip()), encoded=True))
        if url.scheme in ("http", "https") and url.raw_host and url.port:
            return url
    except ValueError:
        pass
    raise Failed("the reply links to something that is no http(s) URL")


def _origin(url: URL) -> tuple[str, str, int | None]:
    return url.scheme, (url.raw_host or "").lower(), url.port


async def whole_reply(
    exchange: Exchange, request: Request, limit: int, url: URL | None = None
) -> Reply:
    """A whole 2xx reply, from `url` if one is given. The request's headers stay on its origin."""
    try:
        reply = await _follow_redirects(exchange, request, limit, url or request.url)
    except OutcomeUnknown as trouble:
        raise TryAgain(str(trouble)) from None
    if is_temporary_refusal(reply) or reply.status >= 500:
        kind = ServerFault if reply.status == 500 else TryAgain
        raise try_again(reply, described(reply, request), kind)
    if not reply.ok:
        refusal = Unauthorized if reply.status in (401, 407) else Failed
        elsewhere = reply.status in (401, 403) and _origin(reply.url) != _origin(request.url)
        raise refusal(described(reply, request, _WITHOUT_CREDENTIALS if elsewhere else ""))
    if reply.oversized:
        raise Failed(f"the reply is over {limit // MIB} MiB")
    if reply.cut:
        raise TryAgain("the reply was cut off")
    return reply


async def _follow_redirects(exchange: Exchange, request: Request, limit: int, url: URL) -> Reply:
    for _ in range(_MAX_REDIRECTS + 1):
        if url is request.url:
            reply = await exchange(request, limit, None)
        elif _origin(url) == _origin(request.url):
            reply = await exchange(replace(request, url=url.with_user(None)), limit, None)
        else:
            kept = {name: v for name, v in request.headers.items() if name == "Content-Type"}
            elsewhere = replace(request, url=url, headers=kept)
            reply = await exchange(elsewhere, limit, "the host that the reply links to")
        if reply.status not in (301, 302, 303, 307, 308) or "Location" not in reply.headers:
            return reply
        url = resolved(url, reply.headers["Location"])
        if reply.status == 303:
            request = replace(request, method="GET", body=None)
    raise Failed(f"more than {_MAX_REDIRECTS} redirects")
