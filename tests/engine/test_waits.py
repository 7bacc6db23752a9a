"""Messages, approvals, callbacks and timers: alone, at once, and racing."""

import asyncio
import json

import aiohttp
import pytest

from fanfold import Cancelled, Failed, FanfoldError, TimedOut
from fanfold_jobs import Approvals
from tests.engine import desk
from tests.engine.desk import DAY, Offer
from tests.harness.amqp import publish


async def post(url, body):
    async with aiohttp.ClientSession() as session, session.post(url, data=body) as response:
        return response.status


async def test_messages_come_once_and_in_order_even_before_their_wait(deployment, world):
    client = deployment.client
    for cents, key in ((1, "a"), (2, "b"), (1, "a")):
        await client.send("deal-7", "offer", Offer(cents), key=key, start=desk.haggle, argument=4)

    async with deployment.running(desk.app):
        waiting = await client.unloaded("deal-7")
        assert (waiting.state, waiting.waiting_for, waiting.unread) == ("waiting", ["offer 2"], 0)
        await deployment.skip_time(DAY)
        assert (await client.unloaded("deal-7")).waiting_for == ["offer 3"]
        named = {"type": "fanfold.message", "correlation_id": "deal-7", "message_id": "c"}
        await publish(deployment, "desk", {"topic": "offer", "body": {"cents": 3}}, **named)

        assert await client.result(desk.haggle, "deal-7") == [1, 2, None, 3]

    await client.send("deal-7", "offer", Offer(3), key="c")
    with pytest.raises(FanfoldError, match="has ended"):
        await client.send("deal-7", "offer", Offer(4))
    with pytest.raises(FanfoldError, match="no instance 'deal-8'"):
        await client.send("deal-8", "offer", Offer(4))
    with pytest.raises(FanfoldError, match="an instance of haggle already"):
        await client.start(desk.trip, id="deal-7")


async def test_what_came_first_wins_however_late_the_instance_looks(deployment, world):
    client = deployment.client
    async with deployment.running(desk.app):
        early, late = [await client.start(desk.haggle, 2) for _ in range(2)]
        await asyncio.gather(client.unloaded(early), client.unloaded(late))
    await client.send(early, "offer", Offer(1))
    await deployment.skip_time(2 * DAY)
    await client.send(late, "offer", Offer(1))

    async with deployment.running(desk.app):
        await client.send(early, "offer", Offer(2))
        assert await client.result(desk.haggle, early) == [1, 2]
        assert await client.result(desk.haggle, late) == [None, 1]


async def test_a_message_of_the_wrong_shape_fails_its_wait_and_names_the_field(client):
    await client.send("x", "offer", {"cents": "many"}, start=desk.haggle, argument=1)

    with pytest.raises(Failed, match=r"'offer 0' does not fit.*\$\.cents"):
        await client.result(desk.haggle, "x")


async def test_pick_takes_one_and_withdraws_the_rest(deployment, client, world):
    instance_id = await client.start(desk.crossroads)
    await client.unloaded(instance_id)
    [asked] = await Approvals(client).listed()

    async with deployment.client._store.engine.begin() as connection:
        await client.within(connection).send(instance_id, "left", "west")
        await client.within(connection).send(instance_id, "right", "east")

    assert await client.result(desk.crossroads, instance_id) == ["left", "west", "east"]
    assert (await Approvals(client).get(asked.id)).state == "withdrawn"
    assert await post(world.callbacks[0].url, b"1") == 410


async def test_the_winner_of_a_pick_stays_the_winner(deployment, client, world):
    instance_id = await client.start(desk.crossroads)
    await client.unloaded(instance_id)
    await deployment.skip_time(DAY)
    assert (await client.unloaded(instance_id)).waiting_for == ["later"]

    await client.send(instance_id, "left", "west")
    await client.send(instance_id, "right", "east")

    assert await client.result(desk.crossroads, instance_id) == ["dusk", None, "east"]
    assert len(world.callbacks) == 1


async def test_a_wait_hears_while_another_branch_keeps_the_instance_loaded(deployment, client):
    instance_id = await client.start(desk.busy_listener)
    await deployment.has(1, "steps WHERE name = 'word'")

    await client.send(instance_id, "word", "hello")

    assert await client.result(desk.busy_listener, instance_id) == "hello"


async def test_no_branch_is_left_unstarted_when_the_instance_unloads(client, world):
    await client.unloaded(await client.start(desk.nested, 50))

    assert world.done == ["deep"]


async def test_an_approval_is_decided_by_a_person_or_by_its_timeout(deployment, client):
    ids = [await client.start(desk.ask, each) for each in ("reject", "reject", "approve")]
    await asyncio.gather(*map(client.unloaded, ids))
    [asked] = await Approvals(client).listed(ids[0])
    assert (asked.question, asked.job) == ("May I?", None)

    await Approvals(client).decide(asked.id, approve=True, by="ada", note="Do.")
    await deployment.skip_time(DAY)

    assert [await client.result(desk.ask, each) for each in ids] == [
        [True, "ada", "Do."],
        [False, None, "It timed out."],
        [True, None, "It timed out."],
    ]


async def test_a_callback_takes_one_report_over_http(client, world):
    instance_id = await client.start(desk.render)
    assert (await client.unloaded(instance_id)).state == "waiting"
    [callback] = world.callbacks
    guess = callback.url[:-1] + ("A" if callback.url[-1] != "A" else "B")

    bad = (b"{", b"[" * 100 + b"]" * 100, b'"\xff"', b" " * 2_000_000)
    assert [await post(callback.url, each) for each in bad] == [400, 400, 400, 413]
    assert await post(guess, b"1") == 404
    reports = [json.dumps({"cents": cents}) for cents in range(8)]
    statuses = await asyncio.gather(*(post(callback.url, each) for each in reports))

    assert sorted(statuses) == [200] + [410] * 7
    assert await client.result(desk.render, instance_id) == statuses.index(200)
    assert await post(callback.url, reports[statuses.index(200)]) == 200, "a repeat is harmless"
    assert callback.token not in repr(callback)


async def test_a_callback_fails_reports_by_broker_or_times_out(deployment, client, world):
    ids = []
    for _ in range(3):
        ids.append(await client.start(desk.render))
        await client.unloaded(ids[-1])
    failing, by_broker, silent = world.callbacks

    assert await post(failing.url + "/fail", "Out of ink.") == 200
    named = {"type": "fanfold.callback", "correlation_id": by_broker.token}
    await publish(deployment, "desk", {"result": {"cents": 9}}, **named)
    assert await client.result(desk.render, ids[1]) == 9
    await deployment.skip_time(DAY)

    assert await post(silent.url, b'{"cents": 1}') == 410
    with pytest.raises(Failed, match="Out of ink"):
        await client.result(desk.render, ids[0])
    with pytest.raises(Failed, match="Nothing came for 'render' in time"):
        await client.result(desk.render, ids[2])
    assert issubclass(TimedOut, TimeoutError)


async def test_a_cancelled_workflow_undoes_its_steps(deployment, client, world):
    instance_id = await client.start(desk.trip)
    await client.unloaded(instance_id)

    await client.cancel(instance_id, by="ada")
    assert (await client.unloaded(instance_id)).waiting_for == ["cool off"]
    # Past both timers: the first must still be seen as cancelled.
    await deployment.skip_time(2 * DAY)

    with pytest.raises(Cancelled, match="by ada"):
        await client.result(desk.trip, instance_id)
    assert world.done == ["book", "unbook", "apologise"]


async def test_a_paused_instance_takes_nothing_until_it_is_resumed(client):
    instance_id = await client.start(desk.haggle, 1)
    await client.unloaded(instance_id)
    await client.pause(instance_id)

    await client.send(instance_id, "offer", Offer(1))
    held = await client.unloaded(instance_id)
    await client.resume(instance_id)

    assert (held.paused, held.unread, held.wake_at) == (True, 1, None)
    assert await client.result(desk.haggle, instance_id) == [1]


async def test_restart_keeps_the_inbox_and_drops_the_journal(deployment, client, world):
    instance_id = await client.start(desk.counter, 10)
    for more in (True, True, False):
        await client.send(instance_id, "more", more)

    assert await client.result(desk.counter, instance_id) == 13
    assert world.done == ["one"] * 3
    kept = await deployment.sql(f"SELECT name FROM steps WHERE instance_id = '{instance_id}'")
    assert {name for (name,) in kept} == {"tick", "one", "one\nend", "more"}


async def test_blocking_functions_run_side_by_side(client, call):
    assert await call(desk.blocks, None) == Offer(sum(range(20)))
