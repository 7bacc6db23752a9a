"""A replica sends nothing of a job that a later release stored with a key that it lacks."""

import json

import pytest

from fanfold import FanfoldError
from tests.harness.outside import customers
from tests.harness.waiting import until


async def store_with_hours(deployment):
    [(original,)] = await deployment.sql("SELECT definition FROM jobs")
    newer = json.loads(original)
    newer["deliver"]["hours"] = {"from": "09:00", "to": "20:00"}
    await deployment.sql("UPDATE jobs SET definition = $1", json.dumps(newer).encode())
    return original


async def test_its_records_wait_for_a_replica_that_knows_the_key(deployment, outside):
    outside.orders = {"A": customers(3)}
    await deployment.serve("management", "processing")
    run_id = await deployment.start(outside.job())
    await deployment.reaches(run_id, lambda it: it.total == 3)
    original = await store_with_hours(deployment)

    await deployment.serve("send")

    async def parked_or_sent():
        return len(await deployment.client.parked()) == 3 or outside.calls

    await until(parked_or_sent)
    assert outside.calls == []
    assert "deliver.hours" in (await deployment.command("status", run_id))[1]
    await deployment.sql("UPDATE jobs SET definition = $1", original)
    await deployment.serve("send")
    assert (await deployment.ended(run_id)).sent == 3


async def test_no_run_of_it_is_started(deployment, outside):
    name = await deployment.apply(outside.job())
    await store_with_hours(deployment)

    with pytest.raises(FanfoldError, match=r"deliver\.hours.*upgrade"):
        await deployment.runs.start(name)
