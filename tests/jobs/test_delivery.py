import asyncio
import json
import socket
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from urllib.parse import parse_qs

import msgspec
import pytest
from aiohttp import web

from fanfold.base import exact_json
from fanfold.outcomes import Failed, OutcomeUnknown, Skipped, TryAgain
from fanfold_contracts.engine.limits import REPLY_BYTES
from fanfold_jobs.calls.document import Document


@pytest.fixture
def send(plan_of, variables):
    async def compose_record_and_send(url, deliver=""):
        delivery = plan_of(receiver=url, deliver=deliver).delivery
        recorded = msgspec.json.encode(delivery.compose(variables, "key-1"))
        return await delivery.send(msgspec.json.decode(recorded, type=Document), variables)

    return compose_record_and_send


async def test_json_keeps_types_and_exact_values(stand_in, send, variables):
    receiver = await stand_in(lambda _: {"id": 42})
    data = rb'{"big":123456789012345678901234567890,"due":12.50,"text":"\u0000\"\n","no":null}'
    variables["customer"] = exact_json.loads(data)
    receiver_id = await send(
        receiver.url,
        """
        reply = { id = "reply.json.id" }
        [deliver.json]
        all = "{{ customer }}"
        list = ["{{ customer.due }}", "{{ customer.due }} €", "{{ customer.no }}", 1]
        day = "{{ run.date }}"
        """,
    )
    [request] = receiver.received
    assert request.body == b'{"all":%b,"list":[12.50,"12.50 %b",null,1],"day":"2026-01-31"}' % (
        data,
        "€".encode(),
    )
    assert (request.method, request.headers["Content-Type"]) == ("POST", "application/json")
    assert (receiver_id, request.headers["Idempotency-Key"]) == ("42", '"key-1"')


async def test_a_form_a_file_and_a_raw_body_are_escaped(stand_in, send, variables, tmp_path):
    receiver = await stand_in(lambda _: {})
    variables["customer"]["name"] = '<A & "B">'
    (tmp_path / "letter.html").write_text("<p>{{ customer.name }}")
    html = "<p>&lt;A &amp; &#34;B&#34;&gt;"
    await send(receiver.url, 'form = { to = ["{{ customer.name }}", 2], a.file = "letter.html" }')
    await send(receiver.url, 'body = "<p>{{ customer.name }}"\ncontent_type = "text/html"')
    await send(receiver.url, """body = '["{{ customer.name }}"]'\ncontent_type = "a/b+json" """)
    form, page, raw = (request.body.decode() for request in receiver.received)
    assert parse_qs(form) == {"to": ['<A & "B">', "2"], "a": [html]}
    assert (page, json.loads(raw)) == (html, ['<A & "B">'])


async def test_another_idempotency_header_gets_the_bare_key(stand_in, send):
    receiver = await stand_in(lambda _: {})
    await send(receiver.url, 'idempotent = { header = "X-Request-Id" }')
    assert receiver.received[0].headers["X-Request-Id"] == "key-1"


@pytest.mark.parametrize(
    "parts",
    [
        {"deliver": 'json = { a = ["{{ customer.bad.name }}"] }'},
        {"deliver": 'json = { a = "{{ [customer.bad.name] }}" }'},
        {"deliver": 'headers = { A = "{{ secret.UNSET }} {{ customer.bad }}" }'},
        {"receiver": "{{ secret.UNSET }}/{{ customer.bad.name }}"},
    ],
)
async def test_composing_fails_for_the_record_but_not_for_a_secret(plan_of, variables, parts):
    variables["customer"]["bad"] = "a\r\nBcc: b"
    with pytest.raises(Failed, match=r"customer\.bad"):
        plan_of(**parts).delivery.compose(variables, "k")


@pytest.mark.parametrize(
    ("status", "idempotent", "outcome"),
    [
        *((status, "false", TryAgain) for status in (408, 429, 503)),
        *((status, "false", OutcomeUnknown) for status in (500, 502, 504, 507)),
        *((status, "false", Failed) for status in (301, 307, 400, 401, 409, 422)),
        (409, "true", OutcomeUnknown),
    ],
)
async def test_a_status_maps_to_its_outcome(stand_in, send, status, idempotent, outcome):
    headers = {"Location": "/elsewhere"}
    receiver = await stand_in(lambda _: web.Response(status=status, text="why", headers=headers))
    with pytest.raises(outcome, match=f"HTTP {status}.*: why"):
        await send(receiver.url, f"idempotent = {idempotent}")
    assert len(receiver.received) == 1


@pytest.mark.parametrize(
    ("header", "least", "most"),
    [("7", 7, 7), ("0", 0.1, 0.1), ("9" * 400, 3600, 3600), (timedelta(minutes=20), 900, 1200)],
    ids=["seconds", "zero", "huge", "date"],
)
async def test_retry_after_is_read_and_bounded(stand_in, send, header, least, most):
    if isinstance(header, timedelta):
        header = format_datetime(datetime.now(UTC) + header, usegmt=True)
    receiver = await stand_in(lambda _: web.Response(status=429, headers={"Retry-After": header}))
    with pytest.raises(TryAgain) as refusal:
        await send(receiver.url)
    assert least <= refusal.value.after.total_seconds() <= most


RULES = """
[deliver.reply]
ok_if = "reply.json.state == 'queued'"
retry_if = "reply.json.error == 'busy'"
skip_if = "reply.status == 410 or reply.json.error == 'blocked'"
id = "reply.headers['x-id']"
"""


@pytest.mark.parametrize(
    ("status", "body", "outcome"),
    [
        (200, '{"state": "no", "error": "busy"}', TryAgain),
        (400, '{"error": "busy"}', TryAgain),
        (200, '{"state": "no", "error": "blocked"}', Skipped),
        (410, "gone", Skipped),
        (200, '{"state": "no"}', Failed),
        (400, '{"state": "queued"}', Failed),
        (200, "{}", OutcomeUnknown),
        (200, "<html>", OutcomeUnknown),
        (500, '{"error": "blocked"}', OutcomeUnknown),
    ],
)
async def test_reply_rules_decide(stand_in, send, status, body, outcome):
    receiver = await stand_in(lambda _: web.Response(status=status, text=body))
    with pytest.raises(outcome):
        await send(receiver.url, RULES)


async def test_ok_if_suffices_when_the_other_rules_find_nothing_to_read(stand_in, send):
    receiver = await stand_in(
        lambda _: web.json_response({"state": "queued"}, headers={"X-Id": "m"})
    )
    assert await send(receiver.url, RULES) == "m"


async def cut_short(request):
    response = web.StreamResponse(headers={"Content-Length": "100"})
    await response.prepare(request)
    await response.write(b'{"id": 1}')
    request.transport.close()
    return response


async def stall_in_the_body(request):
    await web.StreamResponse().prepare(request)
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    "answer",
    [
        cut_short,
        stall_in_the_body,
        lambda _: web.Response(body=b" " * REPLY_BYTES + b'{"id": 1}'),
        lambda _: web.Response(body=b"\xff\x00"),
        lambda _: web.Response(body=b"junk", headers={"Content-Encoding": "br"}),
        lambda _: web.Response(body=b"junk", headers={"Content-Encoding": "gzip"}),
    ],
)
async def test_a_2xx_with_a_useless_body_is_sent_unless_a_rule_needs_it(stand_in, send, answer):
    receiver = await stand_in(answer)
    assert await send(receiver.url, 'timeout = "500ms"\nreply.id = "reply.json.id"') is None
    with pytest.raises(OutcomeUnknown, match="cannot be judged"):
        await send(receiver.url, 'timeout = "500ms"\nreply.ok_if = "reply.json.id == 1"')


@pytest.mark.parametrize("method", ["POST", "PUT", "GET", "DELETE"])
async def test_a_disconnect_is_unknown_and_never_resent(stand_in, send, method):
    receiver = await stand_in(lambda _: {})
    await send(receiver.url, f'method = "{method}"')
    receiver.answer = lambda request: request.transport.close()
    with pytest.raises(OutcomeUnknown, match="closed the connection"):
        await send(receiver.url, f'method = "{method}"')
    assert len(receiver.received) == 2


async def test_silence_is_unknown(stand_in, send):
    receiver = await stand_in(lambda _: asyncio.Event().wait())
    with pytest.raises(OutcomeUnknown, match=r"no answer from .* within 0\.5s"):
        await send(receiver.url, 'timeout = "500ms"')


async def test_a_refused_connection_is_tried_again(send):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(TryAgain, match="connection refused") as refusal:
            await send(f"http://127.0.0.1:{closed.getsockname()[1]}/x?to={{{{ customer.name }}}}")
    assert "Ada" not in str(refusal.value)


async def test_a_failed_handshake_fails_the_record(stand_in, send):
    receiver = await stand_in(lambda _: {})
    with pytest.raises(Failed, match="TLS handshake"):
        await send(receiver.url.replace("http:", "https:"))


async def test_no_cookie_is_kept_and_no_pool_limits_the_calls(stand_in, plan_of, variables):
    everyone = asyncio.Barrier(150)

    async def answer(_):
        await everyone.wait()
        return web.Response(headers={"Set-Cookie": "a=b"})

    receiver = await stand_in(answer)
    delivery = plan_of(receiver=receiver.url, deliver="concurrency = 150").delivery
    for _ in range(2):
        await asyncio.gather(*(delivery.send(Document("k"), variables) for _ in range(150)))
    assert [request.headers.get("Cookie") for request in receiver.received] == [None] * 300


async def test_a_doubt_from_a_closed_connection_ends_reuse_for_that_run(
    stand_in, plan_of, variables
):
    ports = []

    def answer(request):
        ports.append(request.transport.get_extra_info("peername")[1])
        return request.transport.close() if len(ports) == 2 else {}

    delivery = plan_of(receiver=(await stand_in(answer)).url).delivery
    await delivery.send(Document("k"), variables)
    with pytest.raises(OutcomeUnknown, match="reuse = false"):
        await delivery.send(Document("k"), variables)
    for run in "run-1", "run-1", "run-2", "run-2":
        await delivery.send(Document("k"), variables | {"run": {"id": run}})
    assert [ports.count(port) for port in ports] == [2, 2, 1, 1, 2, 2]
