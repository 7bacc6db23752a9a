"""Pause, resume, cancel, retry and resolve, judged by what the receiver got."""

import asyncio
import json
import random
from collections import Counter
from datetime import timedelta

import pytest
from aiohttp import web

from fanfold import FanfoldError
from tests.harness.outside import customers
from tests.harness.waiting import until

ME = {"by": "tester"}


def answering(outside, status_for):
    async def answer(call, _request):
        status = status_for(call)
        return status and web.Response(status=status, headers={"Retry-After": "0"})

    outside.on_delivery = answer


async def at_rest(deployment, run_id):
    """Paused, with every instance unloaded."""
    summary = await deployment.reaches(run_id, lambda it: it.state == "paused")
    await deployment.has(0, "outbox")
    await deployment.has(0, "instances WHERE owner_id IS NOT NULL OR wake_at <= now()")
    return summary


async def test_a_run_that_pauses_itself_three_times_sends_everyone_once(deployment, outside):
    outside.orders = {order: customers(400, order) for order in "AB"}
    allowed = 0
    answering(outside, lambda _: 401 if len(outside.accepted) >= allowed else None)
    await deployment.serve()
    run_id = await deployment.start(outside.job(top='deadline = "1h"'))

    for _ in range(3):
        summary = await at_rest(deployment, run_id)
        assert "401" in summary.reason
        assert (summary.failed, len(outside.accepted)) == (0, allowed)
        await deployment.skip_time(timedelta(days=2))
        allowed = allowed + 300 if allowed < 600 else 800
        await deployment.runs.resume(run_id, **ME)

    assert (await deployment.ended(run_id)).state == "completed"
    assert outside.received == outside.everyone_once
    assert len(set(outside.calls)) == 800
    assert set(outside.pages.values()) == {1}
    audit = [(line.by, line.action) for line in await deployment.runs.audit(run_id)]
    assert audit[1:] == [("fanfold", "pause"), ("tester", "resume")] * 3


async def test_429s_are_retried_and_retry_calls_only_the_ten_refused(deployment, outside):
    outside.orders = {order: customers(150, order) for order in "AB"}
    refused, dice = {f"B{number}" for number in range(0, 100, 10)}, random.Random(3)
    answering(
        outside, lambda call: 429 if dice.random() < 0.3 else (call.who in refused and 422) or None
    )
    await deployment.serve()

    summary = await deployment.run(outside.job())

    assert (summary.state, summary.sent, summary.failed) == ("completed_with_failures", 290, 10)
    assert {it.customer async for it in deployment.runs.records(summary.id, "failed")} == refused
    old_keys = {call.key for call in outside.calls}
    outside.calls.clear()
    outside.on_delivery = None
    assert await deployment.runs.retry(summary.id, **ME) == 10

    assert (await deployment.ended(summary.id)).state == "completed"
    assert Counter(call.who for call in outside.calls) == Counter(refused)
    assert not old_keys & {call.key for call in outside.calls}
    assert outside.received == outside.everyone_once
    assert await deployment.runs.retry(summary.id, **ME) == 0


async def test_an_unknown_is_sent_again_only_on_request_and_as_it_was(deployment, outside):
    outside.orders = {"A": customers(4)}
    answering(outside, lambda _: 500)
    await deployment.serve()
    run_id = (await deployment.run(outside.job())).id
    first = set(outside.calls)
    assert await deployment.runs.retry(run_id, **ME) == 0

    await deployment.runs.resolve(run_id, only="A0", sent=True, **ME)
    await deployment.runs.resolve(run_id, only="A1", sent=False, **ME)
    with pytest.raises(FanfoldError, match="no unknown record"):
        await deployment.runs.resolve(run_id, only="A0", sent=False, **ME)
    answering(outside, lambda call: 400 if call.who == "A3" else None)
    await deployment.apply(outside.job(text="new"))
    assert await deployment.runs.retry(run_id, unknown=True, latest=True, **ME) == 3

    await deployment.ended(run_id)
    ledger = await deployment.ledger(run_id)
    assert [row.state for row in ledger.values()] == ["sent", "sent", "sent", "unknown"]
    assert [row.attempts for row in ledger.values()] == [1, 2, 2, 2]
    [fresh] = set(outside.calls) - first
    assert (fresh.who, json.loads(fresh.body)["text"]) == ("A1", "new")


async def test_retry_loads_an_order_that_could_not_be_loaded(deployment, outside):
    outside.orders = {"A": customers(600, "A"), "B": customers(2, "B")}

    async def refuse(order, skip):
        return web.Response(status=403) if order == "A" and skip else None

    outside.on_page = refuse
    await deployment.serve()
    run_id = (await deployment.run(outside.job())).id
    outside.on_page = None

    assert await deployment.runs.retry(run_id, **ME) == 1

    summary = await deployment.ended(run_id)
    assert (summary.state, summary.total, summary.error) == ("completed", 602, None)
    assert outside.received == outside.everyone_once


async def test_a_run_cancelled_while_the_workers_are_down_sends_nothing_more(deployment, outside):
    outside.orders = {order: customers(1500, order) for order in "AB"}
    replicas = await deployment.serve()
    run_id = await deployment.start(outside.job())
    await until(lambda: len(outside.accepted) >= 200)
    await asyncio.gather(*(replica.term() for replica in replicas))
    before = len(outside.calls)

    await deployment.runs.cancel(run_id, **ME)
    await deployment.serve()

    summary = await deployment.ended(run_id)
    assert len(outside.calls) == summary.sent == before < 3000
    assert (summary.state, summary.cancelled) == ("cancelled", summary.total - before)

    await deployment.runs.retry(run_id, cancelled=True, **ME)
    assert (await deployment.ended(run_id)).state == "completed"
    assert outside.received == outside.everyone_once


async def test_a_broken_template_pauses_the_run_and_latest_mends_the_rest(deployment, outside):
    outside.orders = {"A": customers(3000)}
    await deployment.serve()
    run_id = await deployment.start(outside.job(text="{{ customer.nmae }}"))
    assert "have failed" in (await at_rest(deployment, run_id)).reason

    await deployment.apply(outside.job(text="mended"))
    await deployment.runs.resume(run_id, latest=True, **ME)

    summary = await deployment.ended(run_id)
    assert 100 <= summary.failed < 1000
    await deployment.runs.retry(run_id, **ME)
    assert (await deployment.ended(run_id)).state == "completed"
    assert outside.received == outside.everyone_once


async def test_an_outage_pauses_the_run_and_fails_nobody(deployment, outside):
    outside.orders = {"A": customers(300)}

    async def down_after_fifty(_call, _request):
        return web.Response(status=503) if len(outside.accepted) >= 50 else None

    outside.on_delivery = down_after_fifty
    await deployment.serve()
    job = outside.job(deliver='retry = { attempts = 2, first = "300ms" }')
    run_id = await deployment.start(job + '[pause_on]\noutage = "2s"')

    summary = await deployment.reaches(run_id, lambda it: it.state == "paused")
    assert "503" in summary.reason
    outside.on_delivery = None
    await deployment.runs.resume(run_id, **ME)

    assert (await deployment.ended(run_id)).state == "completed"
    assert outside.received == outside.everyone_once


async def test_a_pause_stops_deliveries_and_latest_rewrites_what_is_held(deployment, outside):
    outside.orders = {"A": customers(200)}
    answer = asyncio.Event()

    async def hold(_call, _request):
        await answer.wait()

    outside.on_delivery = hold
    await deployment.serve()
    run_id = await deployment.start(outside.job(text="old", deliver="concurrency = 20"))
    await until(lambda: outside.open_calls == 20)

    await deployment.runs.pause(run_id, **ME)
    answer.set()
    assert (await at_rest(deployment, run_id)).reason == "Paused by tester."
    assert len(outside.calls) == 20

    await deployment.apply(outside.job(text="new"))
    await deployment.runs.resume(run_id, latest=True, **ME)
    assert (await deployment.ended(run_id)).version == 2
    assert outside.received == outside.everyone_once
    assert Counter(json.loads(call.body)["text"] for call in outside.calls) == {
        "old": 20,
        "new": 180,
    }
    with pytest.raises(FanfoldError, match="has ended"):
        await deployment.runs.pause(run_id, **ME)


async def test_latest_reloads_a_half_loaded_order_and_spares_a_record_in_doubt(deployment, outside):
    outside.orders = {"A": customers(1, "A"), "B": customers(700, "B")}

    async def busy_halfway(order, skip):
        if order == "A" or not skip:
            return None
        # The wait holds the source for all orders, so A must have loaded first.
        await until(lambda: outside.calls)
        return web.Response(status=503, headers={"Retry-After": "60"})

    outside.on_page = busy_halfway
    answering(outside, lambda _: 500)
    await deployment.serve()
    run_id = await deployment.start(outside.job(deliver='idempotent = true\nretry.first = "1m"'))
    await until(lambda: outside.calls and outside.pages["B", 500])
    await deployment.runs.pause(run_id, **ME)
    await at_rest(deployment, run_id)
    outside.orders["B"] = customers(600, "New")
    outside.on_page = outside.on_delivery = None
    await deployment.apply(
        outside.job(deliver='idempotent = { header = "Idempotency-Key", remembered = "2d" }')
    )

    await deployment.runs.resume(run_id, latest=True, **ME)
    await deployment.skip_time(timedelta(minutes=1))

    summary = await deployment.ended(run_id)
    assert (summary.sent, summary.unknown, len(outside.calls_for("A0"))) == (600, 1, 1)
    assert set(outside.received) == {f"New{number}" for number in range(600)}


async def test_failures_pause_a_run_whose_orders_come_one_at_a_time(deployment, outside):
    outside.orders = {"A": customers(2, "A"), "B": customers(2, "B")}

    async def hold(order, _skip):
        return await outside.hang() if order == "B" else None

    outside.on_page = hold
    answering(outside, lambda _: 400)
    await deployment.serve()
    run_id = await deployment.start(outside.job() + "[pause_on]\nfailed = 2")

    assert (await deployment.reaches(run_id, lambda it: it.state == "paused")).failed == 2
