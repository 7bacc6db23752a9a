"""Writing a request to one of aiohttp's pooled connections, and reading the head of its reply.

aiohttp's session costs more than all the rest of a call, for cookies, redirects and resending that
Fanfold must not use. This module keeps its connector, and so its DNS, TLS, proxies, pool and
parser. A connection's `protocol` is not documented, so pyproject.toml bounds aiohttp's version, and
tests/jobs/test_wire.py compares what is sent with what the session sends.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from aiohttp import ClientRequest, StreamReader, encode_basic_auth
from aiohttp.connector import Connection
from aiohttp.http import SERVER_SOFTWARE
from multidict import CIMultiDictProxy
from yarl import URL

from fanfold.base import transports

_MAX_HEADER_BYTES = 65_536
_METHOD = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Z]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_WITHOUT_LENGTH = ("GET", "HEAD", "OPTIONS", "TRACE")
_WITH_CONTENT = ("POST", "PUT", "PATCH")


class Response(NamedTuple):
    status: int
    headers: CIMultiDictProxy[str]
    content: StreamReader

    @property
    def content_length(self) -> int | None:
        length = self.headers.get("Content-Length")
        return None if length is None else int(length)


class Origin:
    """All that requests to one scheme, host and port have in common. Raises ValueError."""

    def __init__(self, url: URL, proxy: str | None) -> None:
        via = URL(proxy) if proxy else None
        self.request = ClientRequest("GET", url.origin(), proxy=via)
        """What the connector chooses a connection by. It is never sent."""
        # A proxy forwards a plain request by its whole URL, and only tunnels an encrypted one.
        self._is_forwarded = bool(via) and url.scheme == "http"
        usual = {
            "Host": url.host_port_subcomponent,
            "Accept": "*/*",
            "Accept-Encoding": "gzip",
            "User-Agent": SERVER_SOFTWARE,
        }
        if via and self._is_forwarded and (via.raw_user or via.raw_password):
            usual["Proxy-Authorization"] = _login_in(via)
        self._usual = {name.lower(): f"{name}: {value}" for name, value in usual.items()}

    def encode(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None, reuse: bool
    ) -> bytes:
        """The whole request. Raises ValueError for what could forge a header."""
        method, lines = method.upper(), self._usual.copy()
        if body is not None or method not in _WITHOUT_LENGTH:
            lines["content-length"] = f"Content-Length: {len(body or b'')}"
        if body is not None or method in _WITH_CONTENT:
            lines["content-type"] = "Content-Type: application/octet-stream"
        if not reuse:
            lines["connection"] = "Connection: close"
        if url.raw_user or url.raw_password:
            lines["authorization"] = f"Authorization: {_login_in(url)}"
        for name, value in headers.items():
            lines[name.lower()] = f"{name}: {value}"
        target = url.with_user(None).with_fragment(None) if self._is_forwarded else url.raw_path_qs
        head = [f"{method} {target} HTTP/1.1", *lines.values(), "", ""]
        if _CONTROL.search("".join(head)) or not _METHOD.fullmatch(method):
            raise ValueError("a control character, or no method")
        return "\r\n".join(head).encode() + (body or b"")


async def send(connection: Connection, request: bytes, silence: float | None) -> Response:
    """`silence` bounds each wait for the reply's next bytes, those of its body included."""
    protocol = connection.protocol
    assert protocol is not None
    assert protocol.transport
    protocol.set_response_params(
        skip_payload=request.startswith(b"HEAD "),
        read_until_eof=True,
        # aiohttp would drop a reply's status along with a body that it cannot decompress.
        auto_decompress=False,
        read_timeout=silence,
        max_field_size=_MAX_HEADER_BYTES,
    )
    protocol.transport.write(request)
    protocol.start_timeout()
    while True:
        message, content = await protocol.read()
        if not 100 <= message.code < 200 or message.code == 101:
            return Response(message.code, message.headers, content)


def is_open(connection: Connection) -> bool:
    return connection.protocol is not None and connection.protocol.is_connected()


def release(connection: Connection, response: Response | None) -> None:
    """Give the connection back to the pool only if both sides have said all they had to."""
    transport = connection.transport
    if transport and not transport.is_closing() and transport.get_write_buffer_size():
        # Closing would go on sending a request that has been given up, or was answered early.
        transports.abort(transport)
        connection.close()
    elif response and response.content.is_eof():
        connection.release()
    else:
        connection.close()


def _login_in(url: URL) -> str:
    return encode_basic_auth(url.user or "", url.password or "", "latin1")
