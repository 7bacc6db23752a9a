"""A process's HTTP client: one exchange at a time, with no cookies, redirects or resending."""

import base64
import errno
import math
import os
import zlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Any, Self

import aiohttp
from multidict import CIMultiDictProxy
from yarl import URL

from fanfold.base import lenient_json
from fanfold.connectors.http.proxies import Proxies
from fanfold.connectors.redaction import redactor_of
from fanfold.monitoring.context_vars import traceparent
from fanfold.outcomes import Failed, OutcomeUnknown, TryAgain, Unauthorized

# Shorter than any server's, so that a request never meets a connection that is being closed.
_KEEP_ALIVE_SECONDS = 1.0
_REFUSAL_BYTES = 64 * 1024


@dataclass(slots=True, repr=False)
class Request:
    method: str
    url: URL
    headers: dict[str, str]
    body: bytes | None
    secrets: dict[str, str]
    login: tuple[str, str] | None = None
    """The user and the password, for a protocol that has no headers."""
    sink: Callable[[aiohttp.ClientResponse], Awaitable[None]] | None = None
    """Reads a 2xx reply's body, however long. The timeout then bounds each silence instead."""
    reuse: bool = True
    """False gives it a connection of its own."""


@dataclass(slots=True, repr=False)
class Reply:
    url: URL
    status: int
    headers: CIMultiDictProxy[str]
    body: bytes = b""
    cut: bool = False
    oversized: bool = False

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def text(self) -> str:
        return self.body.decode("utf-8-sig", "replace")

    def as_variable(self) -> dict[str, Any]:
        """Half a body could meet a condition that the whole does not, so it counts as missing."""
        variable: dict[str, Any] = {"status": self.status, "headers": self.headers}
        if not (self.cut or self.oversized):
            variable["text"] = self.text
            with suppress(ValueError):
                variable["json"] = lenient_json.loads(self.body)
        return variable


class Disconnected(OutcomeUnknown):
    """The connection ended with no answer, as when a server closes it just as it is reused."""


def moment_of(header: str) -> datetime | None:
    try:
        moment = parsedate_to_datetime(header)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        return None


class HttpSessions:
    """The connections of a process: one pool that keeps them alive, and one that does not."""

    async def __aenter__(self) -> Self:
        self._proxies = Proxies()
        self._reusing = _session(
            aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS)
        )
        self._closing = _session(aiohttp.TCPConnector(limit=0, force_close=True))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._reusing.close()
        await self._closing.close()

    async def exchange(self, request: Request, *, host: str, timeout: float, limit: int) -> Reply:
        """Raise only if no status came. aiohttp's messages hold URLs, so none is passed on."""
        headers = request.headers
        if (parent := traceparent.get()) and "traceparent" not in map(str.lower, headers):
            headers = headers | {"traceparent": parent}
        if proxy := self._proxies.of(request.url):
            host = f"{host} (through a proxy)"
        try:
            response = await (self._reusing if request.reuse else self._closing).request(
                request.method,
                request.url,
                headers=headers,
                data=request.body,
                allow_redirects=False,
                proxy=proxy,
                timeout=_limits(timeout, streamed=request.sink is not None),
            )
        except aiohttp.ClientConnectorCertificateError:
            raise Failed(f"the certificate of {host} is not trusted") from None
        except aiohttp.ClientSSLError:
            raise Failed(f"the TLS handshake with {host} failed") from None
        except aiohttp.ClientConnectorDNSError:
            raise TryAgain(f"the name of {host} was not found") from None
        except aiohttp.ClientConnectorError as error:
            cause = os.strerror(error.errno or errno.ECONNREFUSED).lower()
            raise TryAgain(f"cannot connect to {host}: {cause}") from None
        except aiohttp.ConnectionTimeoutError:
            raise TryAgain(f"cannot connect to {host}: timed out") from None
        except TimeoutError:
            raise OutcomeUnknown(f"no answer from {host} within {timeout:g}s") from None
        except aiohttp.ClientHttpProxyError as refusal:
            kind = Unauthorized if refusal.status in (401, 403, 407) else TryAgain
            raise kind(
                f"cannot connect to {host}: the proxy answered HTTP {refusal.status}"
            ) from None
        except aiohttp.ClientResponseError:
            raise OutcomeUnknown(f"the answer from {host} is not valid HTTP") from None
        except ValueError:
            raise Failed(f"the URL or a header for {host} is not valid") from None
        except (aiohttp.ClientError, OSError):
            raise Disconnected(f"{host} closed the connection without an answer") from None
        try:
            reply = Reply(request.url, response.status, response.headers)
            if reply.ok and request.sink:
                await request.sink(response)
            else:
                await _read_body(response, reply, limit if reply.ok else _REFUSAL_BYTES)
            return reply
        finally:
            response.release()


def _session(connector: aiohttp.TCPConnector) -> aiohttp.ClientSession:
    session = aiohttp.ClientSession(
        connector=connector,
        cookie_jar=aiohttp.DummyCookieJar(),
        max_field_size=65_536,
        # aiohttp drops a reply's status along with a body that it cannot decompress.
        auto_decompress=False,
        headers={"Accept-Encoding": "gzip"},
    )
    # Or it would silently repeat a GET, PUT or DELETE whose connection was closed.
    session._retry_connection = False
    return session


@lru_cache(maxsize=256)
def _limits(timeout: float, *, streamed: bool) -> aiohttp.ClientTimeout:
    total, silence = (None, timeout) if streamed else (timeout, None)
    # Connecting gives up first, since only that timeout proves that nothing was sent.
    return aiohttp.ClientTimeout(total, timeout * 0.8, silence, ceil_threshold=math.inf)


async def _read_body(response: aiohttp.ClientResponse, reply: Reply, limit: int) -> None:
    if reply.ok and (response.content_length or 0) > limit:
        reply.oversized = True
        return
    packed = response.headers.get("Content-Encoding", "").lower() in ("gzip", "deflate")
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32) if packed else None
    content, chunks, size = response.content, [], 0
    try:
        while size <= limit and not content.at_eof() and (chunk := await content.readany()):
            chunks.append(inflater.decompress(chunk, limit + 1 - size) if inflater else chunk)
            size += len(chunks[-1])
            if inflater and inflater.unused_data:
                break
        reply.cut = bool(chunks and inflater and (inflater.unused_data or not inflater.eof))
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, zlib.error):
        reply.cut = True
    reply.oversized = size > limit
    if not (reply.oversized and reply.ok):
        reply.body = b"".join(chunks)


def described(reply: Reply, request: Request, remark: str = "") -> str:
    """The status and the start of the body, as a reason."""
    excerpt = redactor_of(request.secrets).excerpt(reply.text)
    return f"HTTP {reply.status}{remark}" + (f": {excerpt}" if excerpt else "")


IDEMPOTENCY_HEADER = "Idempotency-Key"


def basic_header(user: str, password: str) -> str:
    return f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"
