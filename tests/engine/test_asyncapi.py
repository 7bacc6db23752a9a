"""The published AsyncAPI document, held against what really travels through the broker."""

import json
from contextlib import AsyncExitStack

import jsonschema
import pytest

import fanfold_management
import fanfold_processing
import fanfold_send
from fanfold import App, Context, Failed
from tests.engine import desk
from tests.harness.amqp import answer, publish, reply_queue
from tests.harness.outside import customers
from tests.harness.replicas import ROOT
from tests.harness.waiting import until

DOCUMENT = json.loads((ROOT / "contracts/asyncapi.json").read_text())
MESSAGES = {each["name"]: each for each in DOCUMENT["components"]["messages"].values()}

front = App("front")


@front.workflow
async def calls_the_desk(ctx: Context, queue: str) -> None:
    await ctx.dialog("adder", desk.adder).send("one", 1)
    ended, failed = ctx.dialog("ended", queue), ctx.dialog("failed", queue)
    await ended.send("two", {"number": 2})
    await ended.end()
    await failed.send("nothing", None)
    await failed.end("Wrong number.")
    await ctx.child("child", desk.one)


def fits(kind, body):
    schema = MESSAGES[kind]["payload"] | {"components": DOCUMENT["components"]}
    return jsonschema.Draft7Validator(schema).is_valid(body)


def check(channel, arrived):
    """Return the types that were among them."""
    references = DOCUMENT["channels"][channel]["messages"]
    carried = {DOCUMENT["components"]["messages"][name]["name"] for name in references}
    for each in arrived:
        assert each.type in carried
        assert each.content_type == DOCUMENT["defaultContentType"]
        assert fits(each.type, json.loads(each.body)), each.body
        given = {name: value for name, value in each.info().items() if value is not None}
        jsonschema.validate(given, MESSAGES[each.type]["x-amqp-properties"])
    return {each.type for each in arrived}


def examples(kind):
    found = [each["payload"] for each in MESSAGES[kind]["examples"]]
    assert all(fits(kind, each) for each in found)
    return found


async def taken(deployment, name, count):
    async with deployment.channel() as channel:
        queue = await channel.get_queue(deployment.queue(name))
        return [await until(lambda: queue.get(fail=False)) for _ in range(count)]


async def test_what_services_send_fits_the_document(deployment, world):
    async with reply_queue(deployment) as (queue, arrived), deployment.running(front) as client:
        await client.unloaded(await client.start(calls_the_desk, queue))
        await until(lambda: len(arrived) >= 4)
        await deployment.has(0, "outbox")
    for_the_desk = await taken(deployment, "desk", 2)
    async with deployment.running(desk.app):
        for_the_front = await taken(deployment, "front.replies", 1)

    assert check("peer", arrived) == {"fanfold.dialog"}
    assert check("service", for_the_desk) == {"fanfold.start", "fanfold.wake"}
    assert check("replies", for_the_front) == {"fanfold.reply"}


async def test_the_example_starts_a_run_and_its_answers_fit(deployment, outside):
    outside.orders = {"A": customers(1)}
    await deployment.apply(outside.job().replace('"letters"', '"statements"', 1))
    async with AsyncExitStack() as stack:
        for service in fanfold_management, fanfold_processing, fanfold_send:
            await stack.enter_async_context(deployment.running(service.app))
        queue, arrived = await stack.enter_async_context(reply_queue(deployment))
        for name, body in {"good": examples("run.start")[0], "bad": {"job": "none"}}.items():
            named = {"type": "run.start", "reply_to": queue, "correlation_id": name}
            await publish(deployment, "management", body, **named)

        assert (await answer(arrived, "good"))["sent"] == 1
        assert "none" in (await answer(arrived, "bad"))["error"]
    assert check("peer", arrived) == {"fanfold.answer"}


async def test_the_other_examples_are_taken(deployment, world):
    app = App("billing")

    @app.workflow
    async def basket(ctx: Context, first: int) -> list[object]:
        heard = [first, await ctx.receive("paid"), await ctx.callback("a", world.hand_out)]
        with pytest.raises(Failed) as failure:
            await ctx.callback("b", world.hand_out)
        return [*heard, str(failure.value)]

    async with deployment.running(app) as client:
        for kind in "fanfold.dialog", "fanfold.message":
            for body in examples(kind):
                await publish(deployment, "billing", body, type=kind, correlation_id="b-1")
            await deployment.has(1, "instances")
        for body in examples(kind := "fanfold.callback"):
            await until(lambda: world.callbacks)
            token = world.callbacks.pop().token
            await publish(deployment, "billing", body, type=kind, correlation_id=token)

        heard = await client.result(basket, "b-1")
    assert heard == [250, {"cents": 900}, "statement.pdf", "Out of ink."]
    assert await deployment.depth("dead-letters") == 0


async def test_what_the_document_refuses_is_refused_as_malformed(deployment, client):
    wrong = [
        ("fanfold.dialog", {"sequence": 1}),
        ("fanfold.dialog", {"sequence": 1, "body": None, "end": True}),
        ("fanfold.dialog", {"sequence": 1, "end": False}),
        ("fanfold.dialog", {"sequence": 0, "body": 1}),
        ("fanfold.dialog", {"sequence": 1, "body": 1, "version": 2}),
        ("fanfold.message", {"topic": ""}),
        ("fanfold.message", {"body": 1}),
        ("fanfold.callback", {"results": 1}),
    ]
    async with reply_queue(deployment) as (queue, arrived):
        for number, (kind, body) in enumerate(wrong):
            named = {"type": kind, "correlation_id": str(number), "reply_to": queue}
            await publish(deployment, "desk", body, **named)

            assert not fits(kind, body)
            assert "malformed" in (await answer(arrived, str(number)))["error"]
    assert check("peer", arrived) == {"fanfold.answer"}
