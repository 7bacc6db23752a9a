"""An operator's commands, on instances of a user's own workflows."""

import asyncio

from fanfold import Signature
from tests.engine import desk
from tests.harness.waiting import until


async def test_listing_steering_and_deciding(deployment, outside, fanfold):
    client, world = deployment.client, desk.World()
    desk.app.provide(desk.World, lambda: world)
    await deployment.start(outside.job())
    lost = await client.start(Signature("desk", "lost", str))
    trip = await client.start(desk.trip, id="trip:1")
    assert "No live replica of: desk" in (await fanfold("pause", trip)).stderr
    asking = await client.start(desk.ask, "reject")

    async with deployment.running(desk.app):
        await until(client.parked)
        await client.unloaded(asking)
        listed = await fanfold.json("instances")
        assert [each["id"] for each in listed] == [lost, asking, trip]
        _, parked, _, paused = (await fanfold("instances")).stdout.splitlines()
        assert "parked" in parked
        assert "has the workflow lost" in parked
        assert "waiting, paused" in paused
        assert len(await fanfold.json("instances", "--state", "waiting")) == 2
        assert await fanfold.json("instances", "--service", "other") == []
        assert "desk.lost: parked (No replica" in (await fanfold("trace", lost)).stdout

        asked = (await fanfold("approvals", "--run", asking)).stdout
        assert f"boss, for instance {asking}\n  | May I?" in asked
        [approval] = await fanfold.json("approvals")
        said = await fanfold("approve", approval["id"], "--note", "Yes")
        assert said == (f"Approved: boss, for instance {asking}.\n", "")
        assert (await client.result(desk.ask, asking))[::2] == [True, "Yes"]
        assert "has ended" in (await fanfold("pause", asking, code=2)).stderr

        assert world.done == []
        await fanfold("resume", trip, "--latest", code=2)
        assert (await fanfold.json("resume", trip))["paused"] is False
        await until(lambda: world.done == ["book"])
        cancelling = asyncio.create_task(fanfold.json("cancel", trip, "--wait", code=1))
        await deployment.has(1, "steps WHERE name = 'cool off'")
        await fanfold("cancel", trip)
        await deployment.skip_time(desk.DAY)
        ended = await cancelling
        assert (await fanfold.json("cancel", lost, "--wait", code=1))["state"] == "cancelled"

    assert (ended["state"], world.done) == ("cancelled", ["book", "unbook", "apologise"])
    audit = await fanfold.json("audit", trip)
    assert [each["action"] for each in audit] == ["pause", "resume", "cancel"]
