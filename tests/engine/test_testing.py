"""`fanfold_client`, as a user's tests meet it."""

import asyncio
import subprocess
import sys
from datetime import timedelta
from unittest.mock import MagicMock

import aio_pika
import pytest

from fanfold import App, Context, Failed, FanfoldError, Retry, Signature, TryAgain
from tests.engine import desk
from tests.engine.desk import DAY, World
from tests.engine.test_hosting import ORDER, Renamed, shop

HOUR = timedelta(hours=1)

app = App("diary")
app.provide(World)


@app.workflow
async def daily(ctx: Context, days: int) -> None:
    for day in range(days):
        await ctx.sleep(f"night {day}", DAY)
        await ctx.step(f"day {day}", ctx.resource(World).do, f"day {day}")


@app.workflow
async def hours_later(ctx: Context, hours: list[int]) -> None:
    async def slowly() -> None:
        await asyncio.sleep(0.1)
        await ctx.resource(World).do(hours)

    await ctx.step("before", asyncio.sleep, 0.1)
    for number, each in enumerate(hours):
        await ctx.sleep(f"wait {number}", each * HOUR)
    await ctx.step("after", slowly)


@app.workflow
async def stubborn(ctx: Context) -> None:
    async def knock() -> None:
        await ctx.resource(World).do("knock")
        raise TryAgain("Nobody in.")

    await ctx.step("knock", knock, retry=Retry(attempts=4, first=HOUR, max=DAY))


@app.workflow
async def delegates(ctx: Context, hours: int) -> object:
    return await ctx.child("ask", desk.ask, "approve", deadline=hours * HOUR)


@app.workflow
async def orders(ctx: Context) -> str:
    return await ctx.child("order", ORDER, 1)


async def test_skipping_stops_at_each_timer(fanfold_client):
    async with fanfold_client(app, resources={World: (world := World())}) as client:
        instance_id = await client.start(daily, 30)
        await client.skip(10 * DAY - HOUR)
        assert len(world.done) == 9
        await client.skip(20 * DAY + HOUR)

        assert world.done == [f"day {day}" for day in range(30)]
        assert (await client.inspect(instance_id)).state == "completed"


async def test_time_stands_while_a_step_is_at_work(fanfold_client):
    async with fanfold_client(app, resources={World: (world := World())}) as client:
        for hours in ([5], [1, 1, 1], [4], [1, 1], [6]):
            await client.start(hours_later, hours)
        await client.skip(5 * HOUR)

    assert world.done == [[1, 1], [1, 1, 1], [4], [5]]


async def test_long_waits_between_attempts_are_skipped(fanfold_client):
    async with fanfold_client(app, resources={World: (world := World())}) as client:
        instance_id = await client.start(stubborn)
        await client.skip(3 * HOUR)
        assert len(world.done) == 3
        await client.skip(4 * HOUR)

        with pytest.raises(Failed, match="Nobody in"):
            await client.result(stubborn, instance_id)


async def test_a_child_is_decided_times_out_or_meets_its_deadline(fanfold_client):
    async with fanfold_client(app, desk.app) as client:
        decided, silent, late = [await client.start(delegates, each) for each in (48, 48, 2)]
        await client.decide(decided, "boss", approve=False, note="No.")
        with pytest.raises(AssertionError, match="No approval 'bos' is open"):
            await client.decide(silent, "bos", approve=True)
        await client.skip(DAY)

        assert (await client.inspect(silent)).state == "completed"
        assert await client.result(delegates, decided) == [False, "a test", "No."]
        assert await client.result(delegates, silent) == [True, None, "It timed out."]
        with pytest.raises(Failed, match="at its deadline"):
            await client.result(delegates, late)


async def test_a_parked_instance_fails_the_test_with_its_reason_until_a_fix(fanfold_client):
    async with fanfold_client(shop()[0]) as client:
        await client.unloaded(instance_id := await client.start(ORDER, 3))
    async with fanfold_client(shop(price_kind=Renamed)[0]) as client:
        await client.send(instance_id, "go", "now")
        for wait in client.result(ORDER, instance_id), client.skip(DAY):
            with pytest.raises(AssertionError, match=r"\(order\) is parked. The record of 'price'"):
                await wait
    async with fanfold_client(shop()[0]) as client:
        assert await client.result(ORDER, instance_id) == "3 at Price(cents=5) now"


async def test_an_app_that_was_left_out_is_named(fanfold_client):
    async with fanfold_client(app) as client:
        with pytest.raises(AssertionError, match="has order, of the shop service"):
            await client.result(orders, await client.start(orders))


async def test_a_wait_that_leads_nowhere_says_what_it_is_for(fanfold_client):
    async with fanfold_client(desk.app, resources={World: (world := World())}) as client:
        await client.unloaded(instance_id := await client.start(desk.trip))
        client.patience = timedelta(seconds=0.3)
        with pytest.raises(AssertionError, match="is waiting for 'until then'"):
            await client.result(desk.trip, instance_id)
        await client.start(desk.busy_listener, id="busy")
        with pytest.raises(AssertionError, match=r"busy \(busy_listener\) is still at work"):
            await client.skip(DAY)
        with pytest.raises(FanfoldError, match="backwards"):
            await client.skip(-DAY)
        world.go.set()


async def test_a_resource_is_replaced_as_it_is_and_only_for_the_block(fanfold_client):
    world = MagicMock(do=(real := World()).do)
    async with fanfold_client(desk.app, resources={World: world}) as client:
        await client.result(desk.one, await client.start(desk.one))
    async with fanfold_client(desk.app) as client:
        await client.result(desk.one, await client.start(desk.one))

    assert (real.done, world.mock_calls) == (["one"], [])
    with pytest.raises(FanfoldError, match=r"No app provides .*Signature"):
        async with fanfold_client(app, resources={Signature: None}):
            pass


A_USERS_TESTS = """
import asyncio, pathlib, sys

def test_nothing_is_imported_for_those_who_do_not_ask():
    assert "fanfold_cli.pytest_plugin" in sys.modules
    assert not {"fanfold", "fanfold_store", "sqlalchemy", "aiohttp"} & set(sys.modules)

def test_that_fails_and_has_no_async_plugin(fanfold_client):
    from fanfold import App, Signature

    app = App("front")

    @app.workflow
    async def buy(ctx):
        await ctx.child("order", Signature("back", "order", str))

    async def main():
        async with fanfold_client(app) as client:
            pathlib.Path("namespace").write_text(client.settings.namespace)
            await client.result(buy, await client.start(buy))

    asyncio.run(main())
"""


async def test_the_plugin_comes_with_the_package_and_leaves_nothing_behind(deployment, tmp_path):
    (tmp_path / "test_user.py").write_text(A_USERS_TESTS)

    ran = await asyncio.to_thread(
        subprocess.run,
        [sys.executable, "-m", "pytest", "-p", "no:asyncio"],
        cwd=tmp_path,
        env=deployment.environment,
        capture_output=True,
        text=True,
    )

    assert "1 failed, 1 passed in" in ran.stdout, ran.stdout
    assert "No app that is running has order, of the back service." in ran.stdout
    name = (tmp_path / "namespace").read_text()
    assert await deployment.count(f"pg_namespace WHERE nspname = '{name}'") == 0
    for queue in "front", "front.replies", "back", "back.replies", "dead-letters":
        async with deployment.channel() as channel:
            with pytest.raises(aio_pika.exceptions.ChannelNotFoundEntity):
                await channel.get_queue(f"{name}.{queue}")
    assert await deployment.client.owners() == [], "FANFOLD_NAMESPACE's is left alone"


def test_the_package_needs_no_pytest():
    imports = "import sys, fanfold.testing, fanfold_cli.main; sys.exit('pytest' in sys.modules)"
    subprocess.run([sys.executable, "-c", imports], check=True)
