from decimal import Decimal

import pytest
from aiohttp import web

from fanfold import Failed, OutcomeUnknown, TryAgain
from fanfold.activities import HttpClient, OAuth2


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


async def test_a_form_is_sent_or_refused_with_no_doubt(stand_in, http):
    receiver = await stand_in(lambda _: {})
    for body in "a=1", {"a": None}, {"a": {"b": 1}}, {"a": object()}:
        with pytest.raises(Failed):
            await http.send(receiver.url, body, form=True)
    await http.send(receiver.url, {"to": ["é &", 2], "sum": Decimal("1.50"), "ok": True}, form=True)

    [sent] = receiver.received
    assert sent.body == b"to=%C3%A9+%26&to=2&sum=1.50&ok=true"
    assert sent.headers["Content-Type"] == "application/x-www-form-urlencoded"


async def test_an_access_token_is_shared_and_replaced_when_it_is_refused(stand_in):
    issuer = await stand_in(lambda _: {"access_token": f"token-{len(issuer.received)}"})
    api = await stand_in(lambda _: web.Response(status=401) if len(api.received) == 2 else {})
    oauth2 = OAuth2(token_url=issuer.url, client_id="me", client_secret="secret", scope="read")
    async with HttpClient(oauth2=oauth2) as http:
        await http.get(api.url)
        await http.send(api.url, {})

    assert [it.headers["Authorization"] for it in api.received] == [
        f"Bearer token-{number}" for number in (1, 1, 2)
    ]
    assert issuer.received[0].body == b"grant_type=client_credentials&scope=read"
