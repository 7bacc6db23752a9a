"""What comes too late for a life that `restart` has ended."""

import json

import aiohttp

from fanfold import App, Callback, Context
from tests.harness.amqp import publish, reply_queue
from tests.harness.waiting import until

app = App("lives")


class Handed(list):
    async def out(self, callback: Callback) -> None:
        self.append(callback)


@app.workflow
async def echo(ctx: Context, word: str) -> str:
    await ctx.conversation.send("at once", word)
    return await ctx.receive("go", str)


@app.workflow
async def caller(ctx: Context, queue: str | None) -> None:
    if queue:
        await ctx.dialog("plain", queue).send("to plain", "hello")
        await ctx.dialog("instance", echo).send("to instance", "hello")
    await ctx.receive("again")
    ctx.restart(None)


@app.workflow
async def waiter(ctx: Context, first: bool) -> None:
    if first:
        handed = ctx.resource(Handed)
        await ctx.pick("race", ctx.callback("used", handed.out), ctx.callback("idle", handed.out))
        ctx.restart(False)
    await ctx.receive("never")


async def test_the_dialogs_of_an_earlier_life_fill_no_inbox(deployment):
    client = deployment.client
    app.provide(Handed)
    async with deployment.running(app), reply_queue(deployment) as (queue, arrived):
        instance_id = await client.start(caller, queue)
        [opening] = await until(lambda: arrived[:])

        async def say(sequence):
            named = {"type": opening.type, "correlation_id": opening.correlation_id}
            body = {"sequence": sequence, "body": "hi"}
            await publish(deployment, app.name, body, reply_to=queue, **named)

        await say(1)
        await deployment.has(2, f"inbox WHERE instance_id = '{instance_id}'")
        await client.send(instance_id, "again")
        await deployment.has(1, "instances WHERE restarts = 1")

        [(peer,)] = await deployment.sql("SELECT id FROM instances WHERE workflow = 'echo'")
        await client.send(peer, "go", "late")
        await client.result(echo, peer)
        await say(1)
        await say(2)
        [refusal] = await until(lambda: [it for it in arrived if it.type != opening.type], 10)

        assert "has ended" in json.loads(refusal.body)["error"]
        assert await deployment.count(f"inbox WHERE instance_id = '{instance_id}'") == 0


async def test_a_report_that_was_taken_can_be_repeated_after_a_restart(deployment):
    handed = Handed()
    app.provide(Handed, lambda: handed)
    async with deployment.running(app), aiohttp.ClientSession() as http:

        async def report(callback, result):
            async with http.post(callback.url, json=result) as response:
                return response.status

        await deployment.client.start(waiter, True)
        used, idle = await until(lambda: len(handed) == 2 and handed)
        assert await report(used, 1) == 200
        await deployment.has(1, "instances WHERE restarts = 1")

        assert [await report(*each) for each in ((used, 1), (used, 2), (idle, 1))] == [
            200,
            410,
            410,
        ]
