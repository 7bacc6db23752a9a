"""A replica holds few large records at a time, and a job that fills its memory stops no other."""

import asyncio

import pytest
from aiohttp import web

from tests.harness.outside import Outside, customers
from tests.harness.waiting import until

LARGE = 500_000


@pytest.mark.parametrize("large", ["row", "lookup", "document"])
async def test_large_records_wait_for_memory(deployment, outside, large):
    outside.orders, lookups, gate = {"A": customers(60)}, [], asyncio.Event()
    if large == "row":
        outside.orders = {"A": [row | {"more": "x" * LARGE} for row in customers(60)]}

    async def look_up():
        lookups.append(None)
        return web.json_response({"greeting": "Hello", "more": "x" * LARGE * (large == "lookup")})

    async def hold(_call, _request):
        await gate.wait()

    outside.on_lookup, outside.on_delivery = look_up, hold
    deployment.configure(memory="16MiB")
    await deployment.serve()
    text = f"{{{{ 'x' * {LARGE} }}}}" if large == "document" else None
    run_id = await deployment.start(outside.job(text=text))
    await until(lambda: len(outside.calls) >= 2)
    await deployment.has(60, "instances WHERE service = 'send'")

    if large != "row":
        async with Outside().serving() as other:
            other.orders = {"A": customers(50)}
            assert (await deployment.run(other.job(name="small"))).sent == 50
    # Rows come in packs of 25.
    assert len(outside.calls) <= (25 if large == "row" else 7)
    assert len(lookups) <= {"row": 25, "lookup": 7, "document": 60}[large]
    gate.set()

    assert (await deployment.ended(run_id)).sent == 60
    assert outside.received == outside.everyone_once
