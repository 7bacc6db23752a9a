"""A replica closes a connection that brings no whole request, and cuts none that it is serving."""

import asyncio

import aiohttp
import pytest
from aiohttp import web

import fanfold
from fanfold.host import callback_routes, probes
from fanfold.workflows.callback import PATH
from fanfold_contracts.jobs.access import Role
from fanfold_jobs import Tokens
from fanfold_management.web import build, dispatch
from tests.harness.waiting import until

SECONDS = 0.4
WHOLE = "GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n"
HALF_A_BODY = " HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer TOKEN\r\nContent-Length: 9999\r\n\r\n{"
# What a client sends, whether more then drips in, and how the answer begins.
STALLS = {
    "nothing": ("", False, b""),
    "half a header": (WHOLE[:-3], False, b""),
    "a dripping header": (WHOLE[:-4], True, b""),
    "idle after a request": (WHOLE, False, b"HTTP/1.1 200"),
    "a dripping second request": (WHOLE + WHOLE[:-4], True, b"HTTP/1.1 200"),
    "half a body for a probe": (f"GET /healthz{HALF_A_BODY}", False, b"HTTP/1.1 200"),
    "half a body for the API": (f"POST /api/runs/a/retry{HALF_A_BODY}", False, b"HTTP/1.1 400"),
    "half a callback": (f"POST {PATH}/{'a' * 43}{HALF_A_BODY}", False, b"HTTP/1.1 408"),
    "a dripping callback": (f"POST {PATH}/{'a' * 43}{HALF_A_BODY}", True, b"HTTP/1.1 408"),
}


async def slow(request):
    await asyncio.sleep(2 * SECONDS)
    response = web.StreamResponse()
    await response.prepare(request)
    for _ in range(2):
        await response.write(b"row\n")
        await asyncio.sleep(2 * SECONDS)
    return response


@pytest.fixture
async def address(deployment, monkeypatch):
    """Of a replica with probes, callbacks, the API and a slow route, and short limits."""
    monkeypatch.setattr(probes, "IDLE_SECONDS", SECONDS, raising=False)
    monkeypatch.setattr(probes, "UNREAD_BODY_SECONDS", SECONDS, raising=False)
    monkeypatch.setattr(callback_routes, "BODY_SECONDS", SECONDS, raising=False)
    monkeypatch.setattr(dispatch, "BODY_SECONDS", SECONDS)

    def site(client):
        application = build(client)
        application.router.add_get("/slow", slow)
        return application

    app = fanfold.App("desk")
    app.site(site)
    async with deployment.running(app):
        [owner] = await until(deployment.client.owners)
        yield owner.http


async def test_a_connection_that_stalls_is_closed(address, deployment, caplog):
    token = await Tokens(deployment.client).create("someone", Role.OPERATOR)

    async def answer_before_the_close(sent, drips, _):
        reader, writer = await asyncio.open_connection(*address.split(":"))
        writer.write(sent.replace("TOKEN", token).encode())
        answer = b""
        for _ in range(200):
            try:
                answer += await asyncio.wait_for(reader.read(9999), SECONDS / 4)
            except TimeoutError:
                writer.write(b"a" * drips)
            except ConnectionError:
                break
            if reader.at_eof():
                break
        else:
            answer = b"still open"
        writer.close()
        return answer[:12]

    answers = await asyncio.gather(*(answer_before_the_close(*it) for it in STALLS.values()))
    assert dict(zip(STALLS, answers, strict=True)) == {name: it[2] for name, it in STALLS.items()}
    assert [record for record in caplog.records if record.exc_info] == []


async def test_a_slow_handler_and_a_long_download_are_not_cut(address):
    async with aiohttp.ClientSession() as session, session.get(f"http://{address}/slow") as reply:
        assert await reply.read() == b"row\nrow\n"
