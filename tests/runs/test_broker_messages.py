"""Runs started by any AMQP client, and messages that come twice or early."""

import json

import aio_pika

from tests.harness import amqp
from tests.harness.outside import customers
from tests.harness.waiting import until


async def test_a_message_starts_a_run_and_each_caller_gets_the_summary(deployment, outside):
    outside.orders = {"A": customers(3)}
    await deployment.apply(outside.job(top='once_per = "run"', text="{{ params.price }}"))
    await deployment.serve()

    async with amqp.reply_queue(deployment) as (reply_to, arrived):

        async def ask(correlation_id):
            await amqp.publish(
                deployment,
                "management",
                b'{"job": "letters", "params": {"price": 12.50}}',
                type="run.start",
                message_id="march",
                reply_to=reply_to,
                correlation_id=correlation_id,
            )

        await ask("first")
        await ask("meanwhile")
        first = await amqp.answer(arrived, "first")
        await ask("afterwards")

        assert await amqp.answer(arrived, "meanwhile") == first
        assert await amqp.answer(arrived, "afterwards") == first
    assert (first["job"], first["state"], first["sent"]) == ("letters", "completed", 3)
    assert outside.received == outside.everyone_once
    assert b"12.50" in outside.calls[0].body
    assert await deployment.runs.start("letters", key="march") == first["id"]


async def test_a_request_that_cannot_start_is_answered_with_the_reason(deployment, outside):
    await deployment.apply(outside.job())
    await deployment.serve("management")
    requests = {
        "did you mean 'letters'": {"job": "leters"},
        "missing required field `job`": {},
        "unknown field `parms`": {"job": "letters", "parms": {}},
        "malformed": b"job=letters",
    }

    async with amqp.reply_queue(deployment) as (reply_to, arrived):
        for words, body in requests.items():
            properties = {"type": "run.start", "reply_to": reply_to, "correlation_id": words}
            await amqp.publish(deployment, "management", body, **properties)
            assert words in (await amqp.answer(arrived, words))["error"]

    assert await deployment.runs.recent() == []


async def test_every_message_published_twice_to_two_replicas_sends_each_once(deployment, outside):
    outside.orders = {order: customers(400, order) for order in "ABC"}
    await deployment.apply(outside.job(top='once_per = "run"\nin_flight = 200'))
    # The copy is published by the services themselves, like any other outbox row.
    await deployment.sql("CREATE TABLE copies (type text)")
    await deployment.sql(f"""
        CREATE FUNCTION twice() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO {deployment.namespace}.copies VALUES (NEW.type);
            NEW.id := NEW.id || '-copy'; NEW.due_at := now();
            INSERT INTO {deployment.namespace}.outbox SELECT NEW.*;
            RETURN NULL;
        END $$""")
    await deployment.sql("""
        CREATE TRIGGER twice AFTER INSERT ON outbox FOR EACH ROW
        WHEN (NEW.id NOT LIKE '%-copy') EXECUTE FUNCTION twice()""")
    await deployment.serve(*["management", "processing", "send"] * 2)

    # Each start also comes a third time at once, so that two replicas race for it.
    async with deployment.channel() as channel:

        async def race(message):
            await channel.default_exchange.publish(message, deployment.queue(message.routing_key))

        tap = await channel.declare_queue(exclusive=True)
        for service in ("management", "processing", "send"):
            await tap.bind(deployment.namespace, service)
        await tap.consume(race, no_ack=True)
        for _ in range(2):
            await amqp.publish(
                deployment, "management", {"job": "letters"}, type="run.start", message_id="m"
            )
        [run] = await until(deployment.runs.recent)
        summary = await deployment.ended(run.id)
        await deployment.has(0, "outbox")

    assert outside.received == outside.everyone_once
    assert len({call.key for call in outside.calls}) == len(outside.calls) == 1200
    assert (summary.state, summary.sent) == ("completed", 1200)
    assert await deployment.count("instances") == 1 + 3 + 1200
    assert {row[0] for row in await deployment.sql("SELECT type FROM copies")} == {
        "fanfold.start",
        "fanfold.reply",
    }
    assert await deployment.count("windows WHERE in_flight <> 0") == 0


async def test_starts_are_packed_and_name_the_call_and_its_reply_queue(deployment, outside):
    outside.orders = {"A": customers(60)}
    await deployment.serve("management", "processing")
    run_id = await deployment.start(outside.job())
    await deployment.has(2, "fan_outs WHERE state = 'settling'")
    await deployment.has(0, "outbox")

    async with deployment.channel() as channel:
        queue = await channel.get_queue(deployment.queue("send"))
        starts = [await queue.get() for _ in range(3)]
        for start in starts:
            # A reply that no child sent changes nothing, since the store is the truth.
            forged = {"version": 1, "positions": json.loads(start.body)["positions"]}
            await channel.default_exchange.publish(
                aio_pika.Message(
                    json.dumps(forged).encode(),
                    type="fanfold.reply",
                    correlation_id=start.correlation_id,
                ),
                start.reply_to,
            )

    assert sorted(len(json.loads(start.body)["positions"]) for start in starts) == [10, 25, 25]
    assert {start.reply_to for start in starts} == {deployment.queue("processing.replies")}
    assert len({start.correlation_id for start in starts}) == 1
    await deployment.serve("send")
    assert (await deployment.ended(run_id)).sent == 60
    assert outside.received == outside.everyone_once
