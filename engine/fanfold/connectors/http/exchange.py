"""A process's HTTP client: one exchange at a time, with no cookies, redirects or resending."""

import asyncio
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
from aiohttp import EofStream
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError
from multidict import CIMultiDictProxy
from yarl import URL

from fanfold.base import lenient_json
from fanfold.connectors.http import wire
from fanfold.connectors.http.proxies import Proxies
from fanfold.connectors.redaction import redactor_of
from fanfold.monitoring.context_vars import traceparent
from fanfold.outcomes import Failed, OutcomeUnknown, TryAgain, Unauthorized

# Shorter than any server's, so that a request never meets a connection that is being closed.
_KEEP_ALIVE_SECONDS = 1.0
_REFUSAL_BYTES = 64 * 1024
_MAX_ORIGINS = 1000
_BROKEN = (aiohttp.ClientError, HttpProcessingError, EofStream, OSError)


@dataclass(slots=True, repr=False)
class Request:
    method: str
    url: URL
    headers: dict[str, str]
    body: bytes | None
    secrets: dict[str, str]
    login: tuple[str, str] | None = None
    """The user and the password, for a protocol that has no headers."""
    sink: Callable[[wire.Response], Awaitable[None]] | None = None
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


class HttpPool:
    """A process's connections to HTTP servers. Use it with `async with`."""

    async def __aenter__(self) -> Self:
        self._proxies = Proxies()
        self._origins: dict[tuple[str, str | None, int | None], wire.Origin] = {}
        self._reusing = aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS)
        self._closing = aiohttp.TCPConnector(limit=0, force_close=True)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._reusing.close()
        await self._closing.close()

    async def exchange(self, request: Request, *, host: str, timeout: float, limit: int) -> Reply:
        """Raise only if no status came. aiohttp's messages hold URLs, so none is passed on."""
        headers, url = request.headers, request.url
        if parent := traceparent.get():
            headers = {"traceparent": parent} | headers
        try:
            origin = self._origin(url)
            encoded = origin.encode(request.method, url, headers, request.body, request.reuse)
        except ValueError:
            raise Failed(f"the URL or a header for {host} is not valid") from None
        if origin.request.proxy:
            host = f"{host} (through a proxy)"
        deadline = None if request.sink else asyncio.get_running_loop().time() + timeout
        connection = await self._connect(origin, request.reuse, host, timeout)

        # From here on the receiver may have the request, so an error leaves a doubt.
        response = reply = None
        try:
            async with asyncio.timeout_at(deadline):
                response = await wire.send(connection, encoded, timeout if request.sink else None)
                reply = Reply(url, response.status, response.headers)
                if reply.ok and request.sink:
                    await request.sink(response)
                else:
                    await _read_body(response, reply, limit if reply.ok else _REFUSAL_BYTES)
        except _BROKEN as error:
            if reply is None:
                raise _no_answer(error, host, timeout) from None
            if request.sink:
                raise
            reply.cut = True
        finally:
            wire.release(connection, response)
        return reply

    def _origin(self, url: URL) -> wire.Origin:
        key = url.scheme, url.raw_host, url.port
        if (origin := self._origins.get(key)) is None:
            if len(self._origins) >= _MAX_ORIGINS:
                self._origins.clear()
            origin = self._origins[key] = wire.Origin(url, self._proxies.of(url))
        return origin

    async def _connect(
        self, origin: wire.Origin, reuse: bool, host: str, timeout: float
    ) -> Connection:
        """Whatever this raises, nothing of the request has been sent."""
        connector = self._reusing if reuse else self._closing
        try:
            connection = await connector.connect(origin.request, [], _connect_limit(timeout))
        except aiohttp.ClientConnectorCertificateError:
            raise Failed(f"the certificate of {host} is not trusted") from None
        except aiohttp.ClientSSLError:
            raise Failed(f"the TLS handshake with {host} failed") from None
        except aiohttp.ClientConnectorDNSError:
            raise TryAgain(f"the name of {host} was not found") from None
        except aiohttp.ClientConnectorError as error:
            cause = os.strerror(error.errno or errno.ECONNREFUSED).lower()
        except TimeoutError:
            cause = "timed out"
        except aiohttp.ClientHttpProxyError as refusal:
            cause = f"the proxy answered HTTP {refusal.status}"
            if refusal.status in (401, 403, 407):
                raise Unauthorized(f"cannot connect to {host}: {cause}") from None
        except ValueError:
            raise Failed(f"the URL or a header for {host} is not valid") from None
        except _BROKEN:
            cause = "the connection was closed"
        else:
            if wire.is_open(connection):
                return connection
            connection.close()
            cause = "the connection was closed"
        raise TryAgain(f"cannot connect to {host}: {cause}")


@lru_cache(maxsize=256)
def _connect_limit(timeout: float) -> aiohttp.ClientTimeout:
    """A request that goes out at the last moment would only end in doubt, so this is shorter."""
    return aiohttp.ClientTimeout(connect=timeout * 0.8, ceil_threshold=math.inf)


def _no_answer(error: Exception, host: str, timeout: float) -> OutcomeUnknown:
    if isinstance(error, TimeoutError):
        return OutcomeUnknown(f"no answer from {host} within {timeout:g}s")
    if isinstance(error, HttpProcessingError):
        return OutcomeUnknown(f"the answer from {host} is not valid HTTP")
    return Disconnected(f"{host} closed the connection without an answer")


async def _read_body(response: wire.Response, reply: Reply, limit: int) -> None:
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
    except (*_BROKEN, zlib.error):
        reply.cut = True
    finally:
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
