import pytest
from aiohttp import web

from fanfold import Failed, OutcomeUnknown, TryAgain
from fanfold.activities import HttpClient


@pytest.fixture
async def http():
    async with HttpClient(headers={"Authorization": "Bearer very-secret"}) as client:
        yield client


async def test_json_goes_out_and_comes_back(stand_in, http):
    server = await stand_in(lambda it: {"id": 1} if it.method == "GET" else web.Response(text="ok"))
    assert await http.get(server.url) == {"id": 1}
    assert await http.send(server.url, {"to": "é"}, "key-1") is None
    sent = server.received[1]
    assert (sent.body.decode(), sent.headers["Idempotency-Key"]) == ('{"to":"é"}', '"key-1"')


@pytest.mark.parametrize(
    ("status", "reading", "sending"),
    [(404, Failed, Failed), (503, TryAgain, TryAgain), (502, TryAgain, OutcomeUnknown)],
)
async def test_only_a_send_can_be_in_doubt(stand_in, http, status, reading, sending):
    server = await stand_in(lambda _: web.Response(status=status, text="very-secret"))
    with pytest.raises(reading, match=rf"HTTP {status}: \[secret\]"):
        await http.get(server.url)
    with pytest.raises(sending):
        await http.send(server.url, {})


async def test_a_body_that_is_no_json_leaves_no_doubt(stand_in, http):
    receiver = await stand_in(lambda _: {})
    with pytest.raises(Failed, match="cannot be sent as JSON"):
        await http.send(receiver.url, {"to": object()})
    assert receiver.received == []
