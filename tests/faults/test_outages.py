"""The broker or the store goes away in the middle of a run, and work goes on unaided."""

import asyncio
import signal
from datetime import timedelta

import aio_pika
import pytest

from tests.engine import lab
from tests.engine.lab import note, notes
from tests.harness.outside import customers
from tests.harness.waiting import until

pytestmark = pytest.mark.xdist_group("own servers")


class Gate:
    """Lets the receiver answer so many calls, and holds the rest."""

    def __init__(self, outside, first):
        self._outside = outside
        self._first = first
        self._open = asyncio.Event()
        outside.on_delivery = self._hold

    async def reached(self):
        await until(lambda: len(self._outside.calls) > self._first)

    def open(self):
        self._open.set()

    async def _hold(self, _call, _request):
        if len(self._outside.calls) > self._first:
            await self._open.wait()


async def halfway(deployment, outside):
    """Start a run to a receiver that does not deduplicate, and hold it in the middle."""
    outside.orders = {order: customers(500, order) for order in "AB"}
    gate = Gate(outside, 300)
    run_id = await deployment.start(outside.job(top="in_flight = 200", deliver='timeout = "3m"'))
    await gate.reached()
    return run_id, gate


async def everyone_gets_it_once(deployment, outside, run_id):
    summary = await deployment.ended(run_id, 120)
    assert outside.received == outside.everyone_once
    assert (summary.state, summary.sent) == ("completed", 1000)


async def test_a_killed_broker_shows_in_readiness_and_work_resumes(stage, outside):
    replicas = await stage.deployment.serve()
    run_id, gate = await halfway(stage.deployment, outside)

    await stage.kill_broker()
    gate.open()
    for replica in replicas:
        await replica.shows(ready=False, broker="disconnected")
    await stage.servers.rabbitmq.start()

    await everyone_gets_it_once(stage.deployment, outside, run_id)
    for replica in replicas:
        await replica.shows(ready=True)


async def test_a_run_waits_for_the_restart_of_a_broker_that_can_make_no_queue(stage, outside):
    deployment = stage.deployment
    *_, send = await deployment.serve()
    run_id, gate = await halfway(deployment, outside)
    assert not await stage.restart_broker_if_crippled()

    # The race that ends this supervisor is won only now and then, so end it directly.
    await stage.servers.rabbitmq.ctl(
        "eval", "supervisor:terminate_child(rabbit_sup, rabbit_fifo_dlx_sup)."
    )
    async with deployment.channel() as channel:
        await channel.queue_delete(deployment.queue("send"))
    gate.open()
    await until(lambda: "cluster_not_formed" in send.output)
    await send.shows(ready=False, broker="disconnected")

    assert await stage.restart_broker_if_crippled()
    await everyone_gets_it_once(deployment, outside, run_id)


async def test_broker_connections_that_go_silent_for_good_are_replaced(stage, outside):
    *_, send = await stage.deployment.serve()
    run_id, gate = await halfway(stage.deployment, outside)

    with stage.broker.silence():
        gate.open()
        await send.shows(ready=False, broker="disconnected")
        stage.broker.black_hole()

    await everyone_gets_it_once(stage.deployment, outside, run_id)


async def test_a_store_outage_past_every_lease_costs_nothing(stage, outside):
    replicas = await stage.deployment.serve("management", "processing", "send", "send")
    run_id, gate = await halfway(stage.deployment, outside)
    owners = {owner.id for owner in await stage.deployment.client.owners()}

    with stage.store.silence():
        await stage.servers.postgres.kill()
        gate.open()
        for replica in replicas:
            await replica.shows(ready=False, store="disconnected")
        await stage.servers.postgres.start()
        await stage.deployment.has(0, "owners WHERE expires_at > now()")
        stage.store.black_hole()

    await everyone_gets_it_once(stage.deployment, outside, run_id)
    assert {owner.id for owner in await stage.deployment.client.owners()} == owners


async def test_commits_whose_answers_are_lost_change_nothing(stage, outside):
    stage.deployment.configure(lease="30s")
    await stage.deployment.serve()
    outside.orders = {order: customers(500, order) for order in "AB"}
    stage.store.lose_commit_answers(1_000_000, every=3)

    run_id = await stage.deployment.start(outside.job(top="in_flight = 200"))

    await everyone_gets_it_once(stage.deployment, outside, run_id)
    assert stage.store.lost_answers > 30
    assert (await stage.deployment.runs.summary(run_id)).duplicates == 0


async def test_a_memory_alarm_shows_as_blocked_and_shutdown_does_not_hang(stage, outside):
    deployment = stage.deployment
    *_, send = await deployment.serve()
    run_id, gate = await halfway(deployment, outside)

    async with stage.memory_alarm():
        gate.open()
        await send.shows(ready=False, broker="blocked")
        await deployment.has(1, "owners WHERE service = 'send' AND broker = 'blocked'")
        send.signal(signal.SIGTERM)
        assert await send.ended(25) == 0
    await deployment.serve("send")

    await everyone_gets_it_once(deployment, outside, run_id)


async def test_a_step_and_a_timer_outlast_the_consumer_timeout(stage, tmp_path):
    deployment, rabbitmq, diary = stage.deployment, stage.servers.rabbitmq, str(tmp_path / "diary")
    timeouts = (
        "application:set_env(rabbit, consumer_timeout, {}),"
        " application:set_env(rabbit, channel_tick_interval, {})."
    )
    await rabbitmq.ctl("eval", timeouts.format(6000, 500))
    try:
        # One pack runs, and the two behind it find no room for as long as it does.
        deployment.configure(prefetch=1)
        [replica] = await deployment.serve("tests.engine.lab")
        async with deployment.channel() as channel:
            # A message left unacked beside it shows when the timeout has really struck.
            canary = await channel.declare_queue(
                deployment.queue("canary"), durable=True, arguments={"x-queue-type": "quorum"}
            )
            instance_id = await deployment.client.start(lab.long_steps, diary)
            await deployment.has(60, "instances WHERE workflow = 'long_step'")
            await channel.default_exchange.publish(aio_pika.Message(b""), canary.name)
            await canary.consume(asyncio.Queue().put)
            await until(lambda: channel.is_closed)
    finally:
        await rabbitmq.ctl("eval", timeouts.format(1_800_000, 60_000))

    note(diary, "go")
    await deployment.has(60, "instances WHERE wake_at > now() + '30 minutes'")
    await deployment.skip_time(timedelta(hours=1))

    assert (await deployment.client.result(lab.long_steps, instance_id)).completed == 60
    assert (notes(diary).count("begin"), notes(diary).count("end")) == (60, 60)
    assert "RabbitMQ" not in replica.output
