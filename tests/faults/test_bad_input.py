"""Bad messages and bad records harm only themselves."""

import json
from datetime import UTC, datetime

import aio_pika
import pamqp.encode
from aiohttp import web
from pamqp.commands import Basic

from fanfold_contracts.engine.limits import MESSAGE_BYTES, NESTING, RECORD_BYTES
from tests.harness import amqp
from tests.harness.outside import customers
from tests.harness.waiting import until

PACK = {"version": 1, "workflow": "send_document", "positions": [1], "released_at": 0}
START = {"type": "fanfold.start", "correlation_id": "x", "reply_to": "y"}
RUN = {"type": "run.start"}
BAD_MESSAGES = {
    "is malformed: JSON is malformed": ("management", b"{]", RUN),
    "is malformed: Expected `object`": ("management", b"[]", RUN),
    "larger than": ("management", b" " * (MESSAGE_BYTES + 1), RUN),
    "nested": ("management", b'{"job":"a","params":{"a":%s}}' % (b"[" * 9999 + b"]" * 9999), RUN),
    "has no type": ("management", {"job": "letters"}, {}),
    "message_id holds NUL": ("management", {"job": "letters"}, RUN | {"message_id": "a\x00"}),
    "no job 'a\\\\x00'": ("management", {"job": "a\x00"}, RUN),
    "has the type 'run.start'": ("send", {"job": "letters"}, RUN),
    "has version 2": ("send", {"version": 2, "future": True}, START),
    "has no workflow 'send_document'": ("processing", PACK, START),
    "names no call": ("send", PACK, START),
    "has no reply_to": ("send", PACK, START | {"reply_to": None}),
    "Expected `int` >= 1": ("send", PACK | {"positions": [-1]}, START),
}


class WithoutId(Basic.Properties):
    """aiormq gives a message an id if it can, which most clients do not."""

    message_id = property(lambda _: None, lambda *_: None)


async def dead_letters(deployment, *arguments):
    code, output, errors = await deployment.command("dead-letters", "--json", *arguments)
    assert code == 0, errors
    return json.loads(output)


async def depth_is(deployment, count):
    async def reached():
        return await deployment.depth("dead-letters") == count

    await until(reached)


async def test_bad_messages_are_dead_lettered_with_their_reasons(deployment, outside):
    outside.orders = {"A": customers(3)}
    await deployment.serve()

    for service, body, properties in BAD_MESSAGES.values():
        await amqp.publish(deployment, service, body, **properties)

    assert (await deployment.run(outside.job())).sent == 3
    await depth_is(deployment, len(BAD_MESSAGES))
    letters = await dead_letters(deployment)
    for words, (service, _, _) in BAD_MESSAGES.items():
        [letter] = [each for each in letters if words in each["reason"]]
        assert letter["queue"] == deployment.queue(service)
    await depth_is(deployment, len(BAD_MESSAGES))
    await dead_letters(deployment, "--discard", letters[0]["id"])
    await depth_is(deployment, len(BAD_MESSAGES) - 1)


async def test_a_dead_letter_is_replayed_once_its_cause_is_mended(deployment, outside):
    outside.orders = {"A": customers(3)}
    await deployment.serve()
    await amqp.publish(deployment, "management", {"job": "letters"}, message_id="may", **RUN)
    await depth_is(deployment, 1)
    await deployment.apply(outside.job())

    assert len((await dead_letters(deployment, "--replay", "all"))["replayed"]) == 1

    [run] = await until(deployment.runs.recent)
    assert (await deployment.ended(run.id)).sent == 3
    assert await deployment.runs.start("letters", key="may") == run.id
    assert await dead_letters(deployment) == []


async def test_undecodable_properties_cost_no_connection(deployment, outside, monkeypatch):
    await deployment.apply(outside.job())
    [management] = await deployment.serve("management")
    as_text = pamqp.encode.METHODS["shortstr"]
    monkeypatch.setitem(
        pamqp.encode.METHODS, "shortstr", lambda it: b"\x02\xff\xfe" if it == "raw" else as_text(it)
    )
    monkeypatch.setitem(pamqp.encode.METHODS, "timestamp", lambda _: (2**60).to_bytes(8))

    await amqp.publish(deployment, "management", {"job": "letters"}, correlation_id="raw", **RUN)
    await amqp.publish(
        deployment, "management", {"job": "letters"}, timestamp=datetime.now(UTC), **RUN
    )

    await depth_is(deployment, 1)
    [letter] = await dead_letters(deployment)
    assert "correlation_id" in letter["reason"]
    assert len(await until(deployment.runs.recent)) == 1
    assert "RabbitMQ" not in management.output


async def test_a_message_past_the_delivery_limit_is_listed_too(deployment):
    [send] = await deployment.serve("send")
    await send.term()
    await amqp.publish(deployment, "send", PACK, **START)

    async with deployment.channel() as channel:
        queue = await channel.get_queue(deployment.queue("send"))
        await queue.consume(aio_pika.IncomingMessage.nack)
        await depth_is(deployment, 1)

    [letter] = await dead_letters(deployment)
    assert letter["queue"] == deployment.queue("send")
    assert "never settled" in letter["reason"]


async def test_a_caller_whose_reply_queue_is_gone_holds_up_no_other(deployment, outside):
    await deployment.apply(outside.job())
    await deployment.serve("management")
    gone = deployment.queue("gone")
    await amqp.publish(deployment, "management", {"job": "letters"}, reply_to=gone, **RUN)
    await until(lambda: deployment.count("outbox WHERE attempts > 0"))

    async with amqp.reply_queue(deployment) as (reply_to, arrived):
        properties = RUN | {"reply_to": reply_to, "correlation_id": "here"}
        await amqp.publish(deployment, "management", {"job": "letters"}, **properties)
        assert (await amqp.answer(arrived, "here"))["state"] == "completed"

    await deployment.sql("UPDATE outbox SET attempts = 100, due_at = now()")
    await deployment.has(0, "outbox")
    async with deployment.channel() as channel:
        back = await channel.declare_queue(gone, exclusive=True)
        await dead_letters(deployment, "--replay", "all")
        assert json.loads((await back.get(no_ack=True)).body)["state"] == "completed"


async def test_odd_values_come_through_exactly_or_fail_alone(deployment, outside):
    long_number = "123456789012345678901234567890"
    outside.orders = {
        "A": [
            {"ref": "nul", "name": "a\x00b"},
            {"ref": "surrogate", "name": "a\ud800"},
            {"ref": "nan", "name": float("nan")},
            {"ref": "long", "name": int(long_number)},
            b'{"ref": "decimal", "name": 0.10000000000000000000010}',
            {"ref": "emoji", "name": "\U0001f600 \u2028"},
            {"ref": "nul\x00key", "name": "x"},
            {"ref": "huge", "name": "x" * RECORD_BYTES},
            b'{"ref": "deep", "name": %s}' % (b"[" * (NESTING + 1) + b"]" * (NESTING + 1)),
            {"ref": "odd refusal", "name": "x"},
            {"ref": "odd ticket", "name": "x"},
            *customers(50),
        ]
    }

    async def answer_oddly(call, _request):
        if call.who == "odd refusal":
            return web.Response(status=400, body=b'{"why": "\x00 \xed\xa0\x80 \\ud800 NaN"}')
        if call.who == "odd ticket":
            outside.accept(call)
            return web.Response(body=b'{"ticket": "\\ud800\\u0000", "n": NaN}')
        return None

    outside.on_delivery = answer_oddly
    await deployment.serve()
    job = outside.job(text="{{ customer.name }}", deliver='reply = { id = "reply.json.ticket" }')

    summary = await deployment.run(job)

    ledger = await deployment.ledger(summary.id)
    failed = {who for who, row in ledger.items() if row.state == "failed"}
    assert failed == {"surrogate", "nan", None, "huge", "deep", "odd refusal"}
    assert (summary.sent, summary.failed) == (55, 6)
    assert set(outside.received.values()) == {1}
    texts = {call.who: json.loads(call.body, parse_float=str)["text"] for call in outside.calls}
    assert texts["nul"] == "a\x00b"
    assert texts["long"] == int(long_number)
    assert texts["decimal"] == "0.10000000000000000000010"
    assert texts["emoji"] == "\U0001f600 \u2028"
    assert "400" in ledger["odd refusal"].error
    assert await deployment.depth("dead-letters") == 0


async def test_a_write_that_the_store_refuses_is_split_from_its_batch(deployment, outside):
    outside.orders = {"A": customers(100)}
    await deployment.sql("ALTER TABLE steps ADD CHECK (position('Customer 42' IN value) = 0)")
    await deployment.serve()

    summary = await deployment.run(outside.job())

    assert outside.received == {f"A{number}": 1 for number in range(100) if number != 42}
    assert (summary.sent, summary.failed) == (99, 1)
    assert "PostgreSQL refused" in (await deployment.ledger(summary.id))["A42"].error


async def test_a_secret_reaches_no_row_and_no_log(deployment, outside):
    outside.orders = {"A": customers(3)}

    async def echo(call, request):
        if call.who == "A2":
            await deployment.reaches(run_id, lambda it: it.sent + it.failed == 2)
        status = {"A0": 403, "A2": 401}.get(call.who)
        return status and web.Response(status=status, text=str(request.headers))

    outside.on_delivery = echo
    deployment.configure(secret_token="s3cr3t-value")
    replicas = await deployment.serve()

    run_id = await deployment.start(outside.job(deliver='headers.Key = "{{ secret.TOKEN }}"'))

    summary = await deployment.reaches(run_id, lambda it: it.state == "paused")
    assert (summary.sent, summary.failed) == (1, 1)
    tables = await deployment.sql(
        "SELECT tablename FROM pg_tables WHERE schemaname = current_schema"
    )
    stored = [await deployment.sql(f"SELECT * FROM {table}") for (table,) in tables]
    assert "401" in str([list(map(tuple, rows)) for rows in stored])
    assert "s3cr3t" not in str([list(map(tuple, rows)) for rows in stored])
    assert all("s3cr3t" not in replica.output for replica in replicas)


async def test_a_start_with_no_id_that_comes_again_is_not_acted_on_blindly(deployment, outside):
    await deployment.apply(outside.job())
    [management] = await deployment.serve("management")
    await management.term()
    async with deployment.channel() as channel:
        raw = await channel.get_underlay_channel()
        await raw.basic_publish(
            b'{"job": "letters"}',
            routing_key=deployment.queue("management"),
            properties=WithoutId(message_type="run.start"),
        )
        await (await channel.get_queue(deployment.queue("management"))).get()

    await deployment.serve("management")

    await depth_is(deployment, 1)
    assert "no message_id" in (await dead_letters(deployment))[0]["reason"]
    assert await deployment.runs.recent() == []


async def test_a_source_that_circles_or_stays_busy_fails_in_the_end(deployment, outside):
    outside.orders = {"circles": [], "busy": []}

    async def answer(order, skip):
        if order == "busy" or outside.pages.total() % 3 == 0:
            return web.Response(status=429, headers={"Retry-After": "0"})
        people = [{"ref": outside.pages.total()}]
        return web.json_response({"people": people, "onward": (skip + 1) % 5})

    outside.on_page = answer
    await deployment.serve()
    job = outside.job(source='retry = { attempts = 4, first = "10ms" }').replace(
        'offset = "skip"', 'cursor = "onward", param = "skip"'
    )

    summary = await deployment.run(job)

    reasons = " ".join(each.reason for each in await deployment.runs.problems(summary.id))
    assert (summary.state, summary.sent) == ("failed", 0)
    assert "repeats" in reasons
    assert "429" in reasons
