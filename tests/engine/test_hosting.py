"""Resources, and new code under live instances."""

from contextlib import asynccontextmanager
from dataclasses import dataclass

import aiohttp
import pytest

from fanfold import App, Client, Context, Signature
from tests.harness.waiting import until

ORDER = Signature("shop", "order", str)


@dataclass
class Price:
    cents: int


@dataclass
class Renamed:
    amount: int


def shop(price_kind=Price, input_kind=int, extra_step=False):
    app, calls = App("shop"), []

    async def price() -> price_kind:
        calls.append("price")
        return price_kind(5)

    @app.implements(ORDER)
    async def order(ctx: Context, count: input_kind) -> str:
        if extra_step:
            await ctx.step("added", lambda: calls.append("added"))
        found = await ctx.step("price", price)
        return f"{count} at {found} {await ctx.receive('go', str)}"

    return app, calls


async def parked(client):
    [instance] = await until(client.parked)
    assert instance.state == "parked"
    return instance.error


@pytest.mark.parametrize(
    ("broken", "reason"),
    [
        (lambda: App("shop"), "No replica of the shop service has the workflow order."),
        (lambda: shop(price_kind=Renamed)[0], "'price' does not fit its type: Object missing"),
        (lambda: shop(input_kind=str)[0], "The input does not fit its type"),
    ],
)
async def test_what_new_code_cannot_run_is_parked_until_a_fix(deployment, broken, reason):
    async with deployment.running(shop()[0]) as client:
        await client.unloaded(instance_id := await client.start(ORDER, 3))
    async with deployment.running(broken()) as client:
        await client.send(instance_id, "go", "now")
        assert reason in await parked(client)

    fixed, calls = shop(extra_step=True)
    async with deployment.running(fixed) as client:
        assert await client.result(ORDER, instance_id) == "3 at Price(cents=5) now"
        assert await client.parked() == []
    assert calls == ["added"]


async def test_a_child_whose_workflow_is_not_deployed_yet_waits_for_it(deployment):
    front = App("front")

    @front.workflow
    async def buy(ctx: Context) -> str:
        return await ctx.child("order", ORDER, 2)

    async with deployment.running(front) as client:
        async with deployment.running(App("shop")):
            instance_id = await client.start(buy)
            assert "has the workflow order" in await parked(client)
        await client.send((await client.parked())[0].id, "go", "later")
        async with deployment.running(shop()[0]):
            assert await client.result(buy, instance_id) == "2 at Price(cents=5) later"


def session_of(ctx):
    return ctx.resource(aiohttp.ClientSession)


async def test_a_missing_resource_parks_and_one_provided_is_opened_once_and_closed(deployment):
    app, seen = App("shop"), []

    @asynccontextmanager
    async def open_price(client: Client):
        yield Price(len(client.settings.namespace))
        seen.append("closed")

    app.provide(Price, open_price)

    @app.workflow
    async def browse(ctx: Context) -> int:
        seen.append(session_of(ctx))
        return ctx.resource(Price).cents

    async with deployment.running(app) as client:
        first = await client.start(browse)
        assert "provides no ClientSession" in await parked(client)
    seen.clear()
    app.provide(aiohttp.ClientSession)
    async with deployment.running(app) as client:
        for instance_id in first, await client.start(browse):
            assert await client.result(browse, instance_id) == 15

    assert seen == [seen[0], seen[0], "closed"]
    assert seen[0].closed


async def test_serve_says_what_is_wrong_with_its_argument(deployment):
    for argument, words in {
        "billing": "nor a MODULE:APP",
        "no_such.module:app": "There is no module no_such.module",
        "tests.engine.lab:notes": "has no fanfold.App named notes",
    }.items():
        code, _, errors = await deployment.command("serve", argument)

        assert (code, words in errors) == (2, True), errors
