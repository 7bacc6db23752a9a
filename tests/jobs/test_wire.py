"""The exchange goes round aiohttp's session, and must behave on the wire as that does."""

import asyncio
from contextlib import asynccontextmanager

import aiohttp
import pytest
from yarl import URL

from fanfold.connectors.http.exchange import HttpPool, Request
from fanfold.outcomes import Failed, OutcomeUnknown, TryAgain

EMPTY = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"


@pytest.fixture
async def exchange():
    async with HttpPool() as pool:

        def exchange(url, method="GET", headers=None, body=None, timeout=30):
            request = Request(method, URL(url), headers or {}, body, {})
            return pool.exchange(request, host="it", timeout=timeout, limit=1000)

        yield exchange


@asynccontextmanager
async def answering(answer):
    """A server that writes these bytes after each request's head. Gives its URL and connections."""
    connections = []

    async def handle(reader, writer):
        connections.append(writer)
        while not reader.at_eof():
            if await reader.readline() == b"\r\n":
                if answer is None:
                    writer.close()
                    return
                writer.write(answer)

    server = await asyncio.start_server(handle, "127.0.0.1", 0)
    try:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", connections
    finally:
        server.close()
        for writer in connections:
            writer.close()


@pytest.mark.parametrize("method", ["GET", "HEAD", "post", "PUT", "DELETE"])
@pytest.mark.parametrize("body", [None, b"", b"\x00\xff"])
@pytest.mark.parametrize(
    "headers", [{}, {"host": "a.example", "ACCEPT": "a/b", "Content-Type": "c/d", "X-A": "é"}]
)
async def test_a_request_is_what_the_session_would_send(exchange, stand_in, method, body, headers):
    receiver = await stand_in(lambda _: {})
    url = receiver.url.replace("//", "//ada:p%40ss@") + "/a%2Fb?c=%2B#d"
    async with aiohttp.ClientSession(headers={"Accept-Encoding": "gzip"}) as session:
        (await session.request(method, url, headers=headers, data=body)).release()

    assert (await exchange(url, method, headers, body)).status == 200

    theirs, ours = (
        (it.method, it.url, it.body, sorted((name.lower(), v) for name, v in it.headers.items()))
        for it in receiver.received
    )
    assert ours == theirs


@pytest.mark.parametrize(
    ("method", "headers"),
    [("GET", {"A": "b\r\nC: d"}), ("GET", {"A\n": "b"}), ("GET", {"A": "\ud800"}), ("GET /", {})],
)
async def test_nothing_can_forge_a_header(exchange, method, headers):
    async with answering(EMPTY) as (url, connections):
        with pytest.raises(Failed, match="not valid"):
            await exchange(url, method, headers)
        assert connections == []


@pytest.mark.parametrize(
    ("answer", "wanted"),
    [
        (EMPTY, 1),
        (b"HTTP/1.1 103 Early Hints\r\n\r\n" + EMPTY, 1),
        (b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", 3),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 5000\r\n\r\nhalf", 3),
        (EMPTY + b"HTTP/1.1 500 Stray\r\nContent-Length: 0\r\n\r\n", 3),
    ],
)
async def test_a_connection_is_used_again_only_after_a_whole_reply(exchange, answer, wanted):
    async with answering(answer) as (url, connections):
        assert [(await exchange(url)).status for _ in range(3)] == [200] * 3
        assert len(connections) == wanted


async def test_a_reply_whose_body_stalls_keeps_its_status_and_its_start(exchange):
    async with answering(b"HTTP/1.1 422 No\r\nContent-Length: 9\r\n\r\nhalf") as (url, _):
        reply = await exchange(url, timeout=1)
    assert (reply.status, reply.body, reply.cut) == (422, b"half", True)


async def test_a_closed_connection_is_a_doubt_only_once_the_request_is_out(exchange, monkeypatch):
    async with answering(None) as (url, _):
        with pytest.raises(OutcomeUnknown, match="closed the connection"):
            await exchange(url, "POST")

        monkeypatch.setenv("https_proxy", url)
        monkeypatch.delenv("no_proxy", raising=False)
        monkeypatch.delenv("NO_PROXY", raising=False)
        async with HttpPool() as pool:
            request = Request("POST", URL("https://receiver.invalid"), {}, b"", {})
            with pytest.raises(TryAgain, match="cannot connect"):
                await pool.exchange(request, host="it", timeout=30, limit=1000)
