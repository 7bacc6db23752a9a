"""A user's workflows on a real replica."""

import asyncio
from datetime import timedelta

import pytest

from fanfold import Failed, Skipped, Tally
from tests.engine import lab
from tests.engine.lab import note, notes
from tests.harness.waiting import until

LAB = "tests.engine.lab"


async def test_a_sleeping_instance_is_a_row_and_resumes_on_another_replica(deployment, diary):
    [first] = await deployment.serve(LAB)
    instance_id = await deployment.client.start(lab.nap, diary)
    await deployment.has(1, "instances WHERE wake_at > now() + '1 day' AND owner_id IS NULL")
    assert notes(diary) == ["before"], "a durable call in a finally must not run on unload"
    await first.kill()
    [second] = await deployment.serve(LAB)

    await deployment.skip_time(timedelta(days=2))

    pids = await deployment.client.result(lab.nap, instance_id)
    assert pids == [first.process.pid, second.process.pid]
    assert notes(diary) == ["before", "after"]


async def test_an_instance_unloads_only_when_every_branch_waits(deployment, diary):
    await deployment.serve(LAB)
    instance_id = await deployment.client.start(lab.branches, diary)
    await deployment.has(1, "fan_outs WHERE state = 'finished'")
    assert await deployment.count("instances WHERE workflow = 'branches' AND state = 'running'")

    note(diary, "go")
    await deployment.has(1, "instances WHERE wake_at > now() + '1 hour'")
    await deployment.skip_time(timedelta(days=1))

    await deployment.client.result(lab.branches, instance_id)
    assert notes(diary) == ["slow", "go"]


async def test_steps_retry_and_their_final_errors_are_recorded(deployment, diary, call):
    await deployment.serve(LAB)

    assert await call(lab.flaky, diary) == "lucky, still busy"
    assert notes(diary) == ["try"] * 3 + ["never"] * 3

    with pytest.raises(Failed, match="'again' is used by two durable calls"):
        await call(lab.loop_with_one_name, diary)


async def test_a_child_gives_its_result_or_its_error(deployment, call):
    deployment.expects_tracebacks = True
    await deployment.serve(LAB)

    assert await call(lab.parent, 4) == 17
    with pytest.raises(Failed, match=r"ValueError: unlucky \\x00 \\ud800"):
        await call(lab.parent, 13)
    with pytest.raises(Skipped, match="a day off"):
        await call(lab.parent, 7)
    with pytest.raises(Failed, match="The input does not fit its type"):
        await call(lab.parent, "four")
    assert await call(lab.squares, 2500) == Tally(2500, 2498, 1, 1, 0, 0)


async def test_a_reply_that_comes_before_the_parent_unloads_wakes_it(deployment, diary):
    # With no heartbeat to fall back on, only the reply itself can wake a parent.
    deployment.configure(heartbeat="1d")
    await deployment.serve(LAB, LAB)
    instance_id = await deployment.client.start(lab.slow_to_unload, diary)
    await deployment.has(1, "instances WHERE woken AND state = 'running'")

    note(diary, "go")

    assert await deployment.client.result(lab.slow_to_unload, instance_id) == 25
    assert await deployment.count("fan_outs WHERE total = 1 AND completed = 1") == 1

    ids = await asyncio.gather(*(deployment.client.start(lab.parent, 20 + n) for n in range(200)))
    await deployment.has(0, "instances WHERE ended_at IS NULL")
    results = [await deployment.client.result(lab.parent, each) for each in ids]
    assert results == [(20 + n) ** 2 + 1 for n in range(200)]


async def test_a_parent_that_ends_settles_what_it_never_released(deployment, call):
    await deployment.serve(LAB)

    with pytest.raises(Failed, match="Not today"):
        await call(lab.changes_its_mind, 10_001)

    assert await deployment.count("items WHERE state = 'cancelled'") == 10_001
    assert await deployment.count("fan_outs WHERE cancelled = total AND state = 'finished'") == 1


async def test_a_process_is_one_owner_and_term_leaves_nothing_claimed(deployment, diary):
    [replica] = await deployment.serve(LAB)
    for _ in range(5):
        await deployment.client.start(lab.hang, diary)
    await until(lambda: notes(diary).count("hung") == 5)
    [owner] = await deployment.client.owners()
    assert (owner.pid, owner.alive, owner.loaded) == (replica.process.pid, True, 5)

    assert await replica.term() == 0

    assert await deployment.client.owners() == []
    assert await deployment.count("instances WHERE state = 'waiting' AND recoveries = 0") == 5


async def test_a_peer_takes_over_from_a_killed_owner(deployment, diary):
    deployment.configure(lease="2s")
    [first] = await deployment.serve(LAB)
    await deployment.client.start(lab.hang, diary)
    await until(lambda: notes(diary) == ["hung"])
    [second] = await deployment.serve(LAB)

    await first.kill()

    await until(lambda: notes(diary) == ["hung", "hung"])
    [owner] = await deployment.client.owners()
    assert (owner.pid, owner.loaded) == (second.process.pid, 1)


async def test_unusual_shapes_end_or_say_why_they_cannot(deployment, call):
    await deployment.serve(LAB)

    assert await call(lab.gives_up_early, None) == "done"
    with pytest.raises(Failed, match="only once"):
        await call(lab.fans_out_twice, None)
    await call(lab.tree, 0)
    assert await deployment.count("instances WHERE workflow = 'tree' AND state = 'completed'") == 13
