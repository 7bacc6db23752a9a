"""Dialogs between instances, and with plain AMQP clients."""

import json
import random

import aio_pika
import pytest

from fanfold import Failed
from tests.engine import desk
from tests.harness.amqp import answer, publish, reply_queue
from tests.harness.waiting import until


async def say(deployment, conversation, sequence, reply_to=None, workflow="adder", **content):
    body = {"workflow": workflow, "sequence": sequence, **content}
    named = {"type": "fanfold.dialog", "correlation_id": conversation, "reply_to": reply_to}
    await publish(deployment, "desk", body, **named)


def turns(arrived):
    bodies = {(body := json.loads(each.body))["sequence"]: body for each in arrived}
    return [bodies[number] for number in sorted(bodies)]


async def test_each_reply_finds_its_own_dialog_and_so_does_an_error(deployment, client, call):
    async with deployment.running(desk.app):
        heard = await call(desk.sums, [[1, 2, 3], [100, 200], [6, 7, 8]])

    assert heard == [[1, 3, 6, -6, None], [100, 300, -300, None], [6, "Unlucky."]]


async def test_the_failure_of_the_side_that_began_reaches_the_other(client, call, world):
    with pytest.raises(Failed, match="Wrong number"):
        await call(desk.hangs_up, None)

    await until(lambda: world.done == ["1 Wrong number."])


async def test_a_plain_client_is_heard_once_and_in_order(deployment, client):
    messages = [(number, {"body": 100 * number}) for number in range(1, 6)] + [(6, {"end": True})]
    messages *= 2
    random.Random(4).shuffle(messages)

    async with reply_queue(deployment) as (queue, arrived):
        for sequence, content in messages:
            await say(deployment, "crm:17", sequence, queue, **content)
        await until(lambda: len(turns(arrived)) == 7)

    assert [each.get("body") for each in turns(arrived)] == [100, 300, 600, 1000, 1500, -1500, None]
    assert turns(arrived)[-1]["end"] is True
    assert {each.correlation_id for each in arrived} == {"crm:17"}
    assert await client.result(desk.adder, "crm:17") == -1500
    assert await deployment.depth("dead-letters") == 0


async def test_a_workflow_converses_with_a_plain_client(deployment, client):
    async with reply_queue(deployment) as (queue, arrived), deployment.channel() as channel:
        instance_id = await client.start(desk.rings, queue)
        [question] = await until(lambda: arrived[:])
        for sequence in (2, 1, 2):
            body = json.dumps({"sequence": sequence, "body": sequence * 11}).encode()
            named = {"type": question.type, "correlation_id": question.correlation_id}
            await channel.default_exchange.publish(
                aio_pika.Message(body, **named), question.reply_to
            )

        assert await client.result(desk.rings, instance_id) == [11, 22]
        await until(lambda: len(arrived) == 2)

    assert [json.loads(each.body) for each in arrived] == [
        {"version": 1, "sequence": 1, "body": {"what": "numbers"}},
        {"version": 1, "sequence": 2, "end": True},
    ]


async def test_a_queue_that_is_gone_ends_the_dialog_with_an_error(deployment, client):
    instance_id = await client.start(desk.rings, "nobody-reads-this")
    await deployment.has(1, "outbox WHERE type = 'fanfold.dialog'")

    await deployment.sql("UPDATE outbox SET attempts = 8, due_at = now()")

    with pytest.raises(Failed, match="queue 'nobody-reads-this' is gone"):
        await client.result(desk.rings, instance_id)


async def test_a_message_that_reaches_nobody_is_answered_and_kept(deployment, client):
    await say(deployment, "over", 1, body=1)
    await say(deployment, "over", 2, end=True)
    await deployment.has(1, "instances WHERE ended_at IS NOT NULL")
    wrong = {
        "over": ({"sequence": 3, "body": 1}, "has ended"),
        "a": ({"sequence": 1, "body": 1, "workflow": "nobody"}, "names no workflow"),
        "b": ({"sequence": 1, "body": 1, "end": True}, "exactly one of"),
        "c": ({"sequence": 0, "body": 1}, ">= 1"),
        "d": ({"sequence": 1, "body": json.loads("[" * 99 + "]" * 99)}, "nested"),
        "e f": ({"sequence": 1, "body": 1}, "letters, digits"),
    }

    async with reply_queue(deployment) as (queue, arrived):
        for conversation, (content, words) in wrong.items():
            await say(deployment, conversation, reply_to=queue, **content)
            assert words in (await answer(arrived, conversation))["error"]

    async def all_kept():
        return await deployment.depth("dead-letters") == len(wrong)

    await until(all_kept)
    assert await deployment.count("instances") == 1
