import asyncio
import base64
from urllib.parse import parse_qs

import pytest
from aiohttp import web

from fanfold import TryAgain, Unauthorized

SECRET = "s3cr3t +/value"


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setenv("FANFOLD_SECRET_CLIENT", SECRET)


@pytest.fixture
async def issuer(stand_in):
    def issue(_):
        return server.refusal or {
            "access_token": f"token-number-{len(server.received)}",
            "expires_in": server.life,
        }

    def auth(more=""):
        return (
            f'auth.oauth2 = {{ token_url = "{server.url}/token", client_id = "me",'
            f' client_secret = "{{{{ secret.CLIENT }}}}"{more} }}'
        )

    server = await stand_in(issue)
    server.life, server.refusal, server.auth = "3600", None, auth
    return server


async def deliver(plan, variables):
    return await plan.delivery.send(plan.delivery.compose(variables, "k"), variables)


def bearers(server):
    return [request.headers.get("Authorization") for request in server.received]


async def test_basic_auth_is_sent(stand_in, plan_of, variables):
    receiver = await stand_in(lambda _: {})
    auth = 'auth.basic = { user = "jörg", password = "{{ secret.CLIENT }}" }'
    await deliver(plan_of(receiver=receiver.url, deliver=auth), variables)
    assert bearers(receiver) == [f"Basic {base64.b64encode(f'jörg:{SECRET}'.encode()).decode()}"]


async def test_many_calls_share_one_token(stand_in, plan_of, variables, issuer):
    receiver = await stand_in(lambda _: {})
    plan = plan_of(receiver=receiver.url, deliver=issuer.auth(', scope = "send read"'))
    await asyncio.gather(*(deliver(plan, variables) for _ in range(20)))
    assert bearers(receiver) == ["Bearer token-number-1"] * 20
    assert bearers(issuer) == [f"Basic {base64.b64encode(b'me:s3cr3t+%2B%2Fvalue').decode()}"]
    assert issuer.received[0].body == b"grant_type=client_credentials&scope=send+read"


async def test_the_client_may_go_in_the_body(stand_in, plan_of, variables, issuer):
    receiver = await stand_in(lambda _: {})
    auth = issuer.auth(', in = "body", params = { audience = "post" }')
    await deliver(plan_of(receiver=receiver.url, deliver=auth), variables)
    assert bearers(issuer) == [None]
    assert parse_qs(issuer.received[0].body.decode()) == {
        "grant_type": ["client_credentials"],
        "audience": ["post"],
        "client_id": ["me"],
        "client_secret": [SECRET],
    }


async def test_an_expired_token_is_replaced_before_the_call(stand_in, plan_of, variables, issuer):
    receiver, issuer.life = await stand_in(lambda _: {}), 0
    plan = plan_of(receiver=receiver.url, deliver=issuer.auth())
    for _ in range(2):
        await deliver(plan, variables)
    assert bearers(receiver) == ["Bearer token-number-1", "Bearer token-number-2"]


async def test_a_revoked_token_is_replaced_once_for_all(stand_in, plan_of, variables, issuer):
    def answer(request):
        return web.Response(status=401 if request.headers["Authorization"][-1] == "1" else 200)

    receiver = await stand_in(answer)
    plan = plan_of(receiver=receiver.url, deliver=issuer.auth())
    await asyncio.gather(*(deliver(plan, variables) for _ in range(10)))
    assert bearers(receiver).count("Bearer token-number-2") == 10
    assert len(issuer.received) == 2


async def test_a_token_that_is_always_refused_is_not_shown(stand_in, plan_of, variables, issuer):
    receiver = await stand_in(lambda it: web.Response(status=401, text=it.headers["Authorization"]))
    with pytest.raises(Unauthorized, match=r"HTTP 401: Bearer \[secret\]$"):
        await deliver(plan_of(receiver=receiver.url, deliver=issuer.auth()), variables)


@pytest.mark.parametrize(
    ("status", "text", "outcome", "words"),
    [
        (400, f"invalid_client {SECRET}", Unauthorized, r"HTTP 400: invalid_client \[secret\]"),
        (200, '{"token": "abc"}', Unauthorized, "no usable access_token$"),
        (502, "", TryAgain, "HTTP 502"),
    ],
)
async def test_without_a_token_no_call_is_made(
    stand_in, plan_of, variables, issuer, status, text, outcome, words
):
    receiver = await stand_in(lambda _: {})
    issuer.answer = lambda _: web.Response(status=status, text=text)
    lookup = f'[lookups.cms]\nurl = "{receiver.url}"\n{issuer.auth()}'
    plan = plan_of(receiver=receiver.url, deliver=issuer.auth(), more=lookup)
    with pytest.raises(outcome, match=words):
        await deliver(plan, variables)
    with pytest.raises(outcome, match=words):
        await plan.lookups[0].fetch(variables)
    assert receiver.received == []


@pytest.mark.parametrize("scheme", ["basic", "oauth2"])
@pytest.mark.parametrize("way", ["redirect", "link"])
async def test_credentials_stay_on_their_origin(stand_in, plan_of, variables, issuer, scheme, way):
    elsewhere = await stand_in(lambda _: [{"id": 2}])
    if way == "link":
        headers = {"Link": f'<{elsewhere.url}/2>; rel="next"'}
        source = await stand_in(lambda _: web.json_response([{"id": 1}], headers=headers))
    else:
        source = await stand_in(
            lambda _: web.Response(status=307, headers={"Location": elsewhere.url})
        )
    auth = issuer.auth() if scheme == "oauth2" else 'auth.basic = { user = "a", password = "b" }'
    plan = plan_of(source=source.url, customers=auth)
    pages = [page async for page in plan.customers.pages(variables, None)]
    assert pages[-1].rows[0].key == "2"
    assert bearers(source)[0]
    assert bearers(elsewhere) == [None]


async def test_a_token_in_a_link_stays_out_of_the_cursor(stand_in, plan_of, variables, issuer):
    def answer(request):
        link = None if request.query else "/?access_token=token-number-1"
        return {"data": [{"id": len(request.query)}], "next": link}

    source = await stand_in(answer)
    paging = f'items = "data"\nnext = {{ url = "next" }}\n{issuer.auth()}'
    plan = plan_of(source=source.url, customers=paging)
    first = await anext(plan.customers.pages(variables, None))
    assert "token-number" not in first.cursor
    await anext(plan.customers.pages(variables, first.cursor))
    assert source.received[-1].url.query["access_token"] == "token-number-1"


async def test_a_token_that_replaces_another_stays_out_too(stand_in, plan_of, variables, issuer):
    def answer(request):
        if (token := request.headers["Authorization"].split()[1]).endswith("1"):
            return web.Response(status=401)
        return {"data": [{"id": 1}], "next": f"/?access_token={token}"}

    paging = f'items = "data"\nnext = {{ url = "next" }}\n{issuer.auth()}'
    plan = plan_of(source=(await stand_in(answer)).url, customers=paging)
    assert "token-number" not in (await anext(plan.customers.pages(variables, None))).cursor


async def test_no_secret_of_a_token_request_is_echoed(plan_of, variables, issuer, monkeypatch):
    monkeypatch.setenv("FANFOLD_SECRET_PIN", "pin-of-the-account")
    issuer.answer = lambda _: web.Response(status=400, body=issuer.received[-1].body)
    plan = plan_of(customers=issuer.auth(', params = { pin = "{{ secret.PIN }}" }'))
    with pytest.raises(Unauthorized, match=r"^customers: no access token: .*&pin=\[secret\]$"):
        await anext(plan.customers.pages(variables, None))


async def test_a_refusal_on_another_origin_says_why(stand_in, plan_of, variables):
    elsewhere = await stand_in(lambda _: web.Response(status=401))
    source = await stand_in(lambda _: web.Response(status=301, headers={"Location": elsewhere.url}))
    plan = plan_of(source=source.url, customers='auth.basic = { user = "a" }')
    with pytest.raises(Unauthorized, match="another scheme, host or port, which gets no cred"):
        await anext(plan.customers.pages(variables, None))
