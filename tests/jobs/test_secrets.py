import base64
import html
import json
from urllib.parse import quote, quote_plus

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from fanfold.connectors.redaction import redactor_of
from fanfold.outcomes import Failed

SECRET = 'Zq7/Xw+ é"<9Kv=='
BEARER = 'headers = { Authorization = "Bearer {{ secret.TOKEN }}" }'


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("FANFOLD_SECRET_TOKEN", SECRET)


async def deliver(plan, variables):
    return await plan.delivery.send(plan.delivery.compose(variables, "k"), variables)


async def test_a_secret_is_read_at_each_call(stand_in, plan_of, variables, monkeypatch, tmp_path):
    receiver = await stand_in(lambda _: {})
    plan = plan_of(receiver="{{ secret.BASE }}/{{ customer.id }}", deliver=BEARER)
    document = plan.delivery.compose(variables, "k")
    with pytest.raises(Failed, match="FANFOLD_SECRET_BASE is not set"):
        await plan.delivery.send(document, variables)
    monkeypatch.setenv("FANFOLD_SECRET_BASE_FILE", str(tmp_path / "base"))
    for version in "v1", "v2":
        (tmp_path / "base").write_text(f"{receiver.url}/{version}\n")
        await plan.delivery.send(document, variables)
    assert [request.url.path for request in receiver.received] == ["/v1/7", "/v2/7"]
    assert receiver.received[0].headers["Authorization"] == f"Bearer {SECRET}"


@pytest.mark.parametrize(
    "echo",
    [
        SECRET,
        quote(SECRET),
        quote_plus(SECRET),
        quote(quote(SECRET, safe="")),
        json.dumps(SECRET).replace("/", "\\/"),
        json.dumps(json.dumps(SECRET)),
        html.escape(SECRET),
        SECRET.encode().hex(),
        *(base64.b64encode(f"{user}:{SECRET}".encode()).decode() for user in ("a", "ab", "abc")),
    ],
)
@pytest.mark.parametrize("padding", [0, 190])
async def test_an_echoed_secret_is_not_in_the_reason(stand_in, plan_of, variables, echo, padding):
    receiver = await stand_in(lambda _: web.Response(status=401, text="." * padding + echo))
    with pytest.raises(Failed, match=r"\[secret\]") as failure:
        await deliver(plan_of(receiver=receiver.url, deliver=BEARER), variables)
    reason = str(failure.value)
    assert not any(echo[start : start + 8] in reason for start in range(len(echo) - 7))


async def test_the_token_in_a_secret_url_stays_hidden(stand_in, plan_of, variables, monkeypatch):
    receiver = await stand_in(lambda request: web.Response(status=404, text=f"no {request.path}"))
    monkeypatch.setenv("FANFOLD_SECRET_HOOK", f"{receiver.url}/hooks/T0k3nT0k3n")
    with pytest.raises(Failed, match=r"HTTP 404: no /hooks/\[secret\]$"):
        await deliver(plan_of(receiver="{{ secret.HOOK }}"), variables)


async def test_a_cursor_holds_no_secret_and_outlives_its_rotation(
    stand_in, plan_of, variables, monkeypatch
):
    def answer(request):
        if "second" in request.query:
            return {"data": [{"id": request.query["key"]}]}
        return {"data": [{"id": 1}], "next": f"/?second=1&key={quote_plus(request.query['key'])}"}

    api = await stand_in(answer)
    lines = 'items = "data"\nnext.url = "next"'
    source = plan_of(source=api.url + "?key={{ secret.TOKEN }}", customers=lines).customers
    first, second = [page async for page in source.pages(variables, None)]
    assert second.rows[0].key == SECRET
    assert "Zq7" not in first.cursor
    assert "9Kv" not in first.cursor
    monkeypatch.setenv("FANFOLD_SECRET_TOKEN", "new&token")
    [resumed] = [page async for page in source.pages(variables, first.cursor)]
    assert resumed.rows[0].key == "new&token"


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(st.text("abXY09-_", min_size=10, max_size=20), st.text("ab:", max_size=5))
def test_a_secret_inside_an_opaque_cursor_is_concealed_and_restored(secret, before):
    redactor = redactor_of({"TOKEN": secret})
    cursor = base64.urlsafe_b64encode(f"{before}{secret}:40".encode()).decode()
    pieces = redactor.conceal(cursor)
    assert sum(len(piece) for piece in pieces if isinstance(piece, str)) <= len(cursor) - 12
    assert redactor.reveal(pieces) == cursor
