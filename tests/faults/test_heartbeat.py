"""A parent notices a child that never started, hung, or whose reply was lost."""

import asyncio
import signal
from datetime import timedelta

import pytest

from fanfold import Failed
from tests.engine import lab
from tests.engine.lab import notes
from tests.harness.outside import customers
from tests.harness.waiting import until


@pytest.fixture(autouse=True)
def quick_heartbeat(deployment):
    deployment.configure(heartbeat="500ms")


async def queued(deployment, outside, count=100):
    """A run whose starts all wait in the send queue."""
    outside.orders = {"A": customers(count)}
    parents = await deployment.serve("management", "processing")
    run_id = await deployment.start(outside.job())
    await deployment.has(2, "fan_outs WHERE state = 'settling'")
    await deployment.has(0, "outbox")
    return run_id, parents


async def checked(deployment, times):
    checks = set()

    async def often_enough():
        [(at,)] = await deployment.sql("SELECT check_at FROM fan_outs WHERE name = 'customers'")
        checks.add(at)
        return len(checks) >= times

    await until(often_enough)


async def purge(deployment, name):
    async with deployment.channel() as channel:
        await (await channel.get_queue(deployment.queue(name))).purge()


async def test_starts_that_were_purged_are_sent_again(deployment, outside):
    run_id, _ = await queued(deployment, outside)

    await purge(deployment, "send")
    await deployment.serve("send")

    assert (await deployment.ended(run_id, 30)).sent == 100
    assert outside.received == outside.everyone_once


async def test_a_queue_that_is_merely_long_does_not_grow(deployment, outside):
    await queued(deployment, outside)

    await checked(deployment, 10)

    assert await deployment.depth("send") == 4


async def test_a_lost_start_is_sent_again_once_later_ones_have_been_claimed(deployment, outside):
    run_id, (_, processing) = await queued(deployment, outside, 25)
    await deployment.has(1, "fan_outs WHERE name = 'customers' AND sent_position = 25")
    # Another run keeps the queue from ever being empty.
    outside.orders = {"B": customers(2000, "B")}
    await deployment.start(outside.job(deliver="concurrency = 1000"))
    await deployment.has(2, "fan_outs WHERE name = 'customers' AND state = 'settling'")
    async with deployment.channel() as channel:
        await (await channel.get_queue(deployment.queue("send"))).get(no_ack=True)
    outside.on_delivery = lambda *_: outside.hang()
    deployment.configure(prefetch=1)
    await deployment.serve("send")

    await until(lambda: "25 lost starts" in processing.output)

    assert await deployment.depth("send") > 50
    outside.on_delivery = None
    deployment.configure(prefetch=40)
    await deployment.serve("send")
    assert (await deployment.ended(run_id)).sent == 25


async def test_replies_that_were_purged_are_settled_from_the_childrens_rows(deployment, outside):
    run_id, (_, processing) = await queued(deployment, outside)
    await processing.term()
    await deployment.serve("send")
    await deployment.has(100, "instances WHERE state = 'completed'")
    await deployment.has(0, "outbox")

    await purge(deployment, "processing.replies")
    await deployment.serve("processing")

    assert (await deployment.ended(run_id)).sent == 100
    assert outside.received == outside.everyone_once


async def test_queues_and_the_exchange_deleted_mid_run_come_back(deployment, outside):
    outside.orders = {order: customers(700, order) for order in "AB"}
    replicas = await deployment.serve()
    run_id = await deployment.start(outside.job(top="in_flight = 100"))
    await until(lambda: len(outside.accepted) >= 200)

    async with deployment.channel() as channel:
        await channel.exchange_delete(deployment.namespace)
        for name in ("send", "processing.replies", "management.replies", "dead-letters"):
            await channel.queue_delete(deployment.queue(name))

    assert (await deployment.ended(run_id)).state == "completed"
    assert outside.received == outside.everyone_once
    for replica in replicas:
        await replica.shows(ready=True)
    assert await deployment.depth("dead-letters") == 0


async def test_a_child_that_hangs_fails_as_unhealthy_and_is_dropped(deployment, tmp_path):
    diary = str(tmp_path / "diary")
    await deployment.serve("tests.engine.lab")
    instance_id = await deployment.client.start(lab.impatient, diary)
    await until(lambda: notes(diary))

    await deployment.skip_time(timedelta(hours=2))

    with pytest.raises(Failed, match="Unhealthy: it was still running at its deadline"):
        await deployment.client.result(lab.impatient, instance_id)
    await until(lambda: notes(diary) == ["hung", "dropped"])


async def test_an_unhealthy_record_is_unknown_only_if_it_may_have_been_sent(deployment, outside):
    outside.orders = {"A": customers(4)}
    outside.on_delivery = lambda *_: outside.hang()
    await deployment.serve()
    job = outside.job(top='deadline = "1h"', deliver='concurrency = 2\ntimeout = "5m"')
    run_id = await deployment.start(job)
    await until(lambda: outside.open_calls == 2)
    await deployment.has(4, "instances WHERE service = 'send'")

    await deployment.skip_time(timedelta(hours=2))

    summary = await deployment.ended(run_id)
    ledger = await deployment.ledger(run_id)
    assert (summary.unknown, summary.failed) == (2, 2)
    assert {ledger[call.who].state for call in outside.calls} == {"unknown"}
    assert all(row.error.startswith("Unhealthy") for row in ledger.values())


async def test_days_with_no_replica_do_not_count_against_the_deadline(deployment, outside):
    outside.orders = {"A": customers(100)}
    deployment.configure(lease="2s")
    *_, stopped, killed = await deployment.serve("management", "processing", "send", "send")
    outside.on_lookup = outside.hang
    run_id = await deployment.start(outside.job())
    await deployment.has(100, "instances WHERE service = 'send'")
    stopped.signal(signal.SIGTERM)
    await killed.kill()
    outside.on_lookup = None
    outside.closing.set()
    await stopped.ended()
    await deployment.has(0, "owners WHERE service = 'send' AND expires_at > now()")

    await deployment.skip_time(timedelta(days=3))
    await checked(deployment, 3)
    await deployment.serve("send")

    assert (await deployment.ended(run_id)).sent == 100


async def test_waiting_for_a_slot_does_not_count_against_the_deadline(deployment, outside):
    outside.orders = {"A": customers(60)}
    outside.on_delivery = lambda *_: asyncio.sleep(0.2)
    await deployment.serve()

    summary = await deployment.run(outside.job(top='deadline = "2s"', deliver="concurrency = 1"))

    assert summary.sent == 60
