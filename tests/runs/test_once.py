"""`once_per`, and rows that repeat or clash."""

import asyncio

from aiohttp import web

from tests.harness.outside import customers
from tests.harness.waiting import until


async def test_an_order_is_taken_once_and_a_later_run_says_so(deployment, outside):
    outside.orders = {"A": customers(3, "A")}
    await deployment.serve()
    first = await deployment.run(outside.job())
    outside.orders["B"] = customers(2, "B")

    second = await deployment.run(outside.job())

    assert outside.received == outside.everyone_once
    assert (second.state, second.sent, second.already_taken) == ("completed", 2, 1)
    assert outside.pages["A", 0] == 1
    assert first.id in (await deployment.runs.problems(second.id))[0].reason


async def test_without_orders_each_customer_is_taken_once_for_each_value(deployment, outside):
    job = outside.job(orders=False, top='once_per = "{{ params.month }}"')
    outside.orders = {"A": customers(3)}
    await deployment.serve()
    await deployment.run(job, params={"month": "May"})
    outside.orders = {"A": customers(5)}

    again = await deployment.run(job, params={"month": "May"})
    assert outside.received == outside.everyone_once
    assert (again.state, again.sent, again.skipped, again.already_taken) == ("completed", 2, 3, 3)
    assert again.orders is None

    assert (await deployment.run(job, params={"month": "June"})).sent == 5
    assert set(outside.received.values()) == {2}
    assert len({call.key for call in outside.calls}) == 10


async def test_runs_that_load_the_same_list_at_once_send_it_once(deployment, outside):
    outside.orders = {"A": customers(300)}
    await deployment.serve("management", "processing", "processing", "send")

    for name, orders in (("by-order", True), ("by-customer", False)):
        outside.accepted.clear()
        outside.pages.clear()
        together = asyncio.Event()
        outside.on_page = lambda *_, together=together: _after(together)
        ids = [await deployment.start(outside.job(name=name, orders=orders)) for _ in range(3)]
        await until(lambda: outside.pages["A", 0] == 3)
        together.set()

        summaries = [await deployment.ended(run_id) for run_id in ids]

        assert outside.received == outside.everyone_once
        assert {summary.state for summary in summaries} == {"completed"}
        assert sum(summary.sent for summary in summaries) == 300
        assert sum(summary.skipped for summary in summaries) == 600


async def _after(event):
    await event.wait()


async def test_an_order_that_could_not_load_is_left_for_the_next_run(deployment, outside):
    outside.orders = {"A": customers(3)}

    async def refuse(_order, _skip):
        return web.Response(status=404)

    outside.on_page = refuse
    await deployment.serve()
    assert (await deployment.run(outside.job())).state == "failed"
    outside.on_page = None

    assert (await deployment.run(outside.job())).state == "completed"
    assert outside.received == outside.everyone_once


async def test_a_repeat_is_dropped_and_a_clash_or_a_missing_key_fails(deployment, outside):
    outside.orders = {
        "A": [
            *customers(600),
            {"name": "Customer 1", "ref": "A1"},
            {"ref": "A2", "name": "Somebody else"},
            {"name": "Nobody"},
            {"ref": "A599", "name": "Customer 599"},
        ]
    }
    await deployment.serve()

    summary = await deployment.run(outside.job())

    assert outside.received == {f"A{number}": 1 for number in range(600)}
    assert (summary.total, summary.sent, summary.failed, summary.duplicates) == (602, 600, 2, 2)
    clash, keyless = [it async for it in deployment.runs.records(summary.id, "failed")]
    assert clash.customer == "A2"
    assert "Row 602 has the same key as row 3" in clash.error
    assert keyless.customer is None
    assert "key" in keyless.error
