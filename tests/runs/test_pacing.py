"""One rate over all replicas, and fairness between runs."""

import json
from bisect import bisect_left
from time import monotonic

from aiohttp import web

from tests.harness.outside import customers
from tests.harness.waiting import until


def most_within(times, seconds):
    return max(bisect_left(times, at + seconds) - number for number, at in enumerate(times))


async def test_four_replicas_keep_to_one_rate_through_retries_and_a_restart(deployment, outside):
    outside.orders = {"A": customers(400)}
    times = []

    async def busy_now_and_then(_call, _request):
        times.append(monotonic())
        return web.Response(status=503) if len(times) % 5 == 0 else None

    outside.on_delivery = busy_now_and_then
    *_, send = await deployment.serve("management", "processing", *["send"] * 4)
    run_id = await deployment.start(outside.job(deliver='rate = "50/s"\nretry.first = "50ms"'))
    await until(lambda: len(times) > 100)
    await send.term()
    await deployment.serve("send")

    await deployment.ended(run_id)
    assert outside.received == outside.everyone_once
    # A slow machine can only bunch calls by the delay between a permit and its call.
    assert most_within(times, 5) <= 50 * (5 + 1.5)


async def test_a_429_slows_the_rate_for_everyone(deployment, outside):
    outside.orders = {"A": customers(60)}

    async def too_fast_at_first(_call, _request):
        return web.Response(status=429) if len(outside.calls) <= 20 else None

    outside.on_delivery = too_fast_at_first
    await deployment.serve()

    assert (await deployment.run(outside.job(deliver='rate = "100/s"'))).sent == 60
    [(pace,)] = await deployment.sql("SELECT pace FROM rates WHERE id LIKE '%deliver%'")
    assert json.loads(pace)["drops"] > 0


async def test_a_small_run_overtakes_a_large_one_and_a_stuck_one(deployment, outside):
    outside.orders = {"A": customers(100_000)}

    async def stuck(call, _request):
        return await outside.hang() if call.who.startswith("S") else None

    outside.on_delivery = stuck
    await deployment.serve()
    large = await deployment.start(outside.job(top="in_flight = 100000"))
    await until(lambda: len(outside.accepted) > 1000, 120)
    outside.orders = {"S": customers(3000, "S")}
    await deployment.start(outside.job(name="stuck"))
    await until(lambda: outside.open_calls >= 100)
    outside.orders = {"B": customers(10, "B")}
    before = len(outside.accepted)

    assert (await deployment.run(outside.job())).sent == 10

    assert len(outside.accepted) - before < 20_000
    assert (await deployment.runs.summary(large)).pending > 50_000
