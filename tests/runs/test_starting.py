"""A run's parameters, by each way of starting it."""

import json
from datetime import timedelta

import msgspec
import pytest

from fanfold_contracts.engine.errors import UsageError
from fanfold_contracts.jobs.ledger import Summary
from fanfold_jobs import Jobs, read_job
from tests.harness import amqp
from tests.harness.outside import customers
from tests.harness.waiting import until
from tests.runs.test_steering import ME, answering

DECLARED = """
[params]
fee = { description = "The late fee" }
days = { default = 30 }
"""
TEXT = "{{ params.fee }} in {{ params.days + 1 }}"


async def ask(deployment, replies, name, params, key="march"):
    body = {"job": "letters", "params": params}
    properties = {"message_id": key, "reply_to": replies, "correlation_id": name}
    await amqp.publish(deployment, "management", body, type="run.start", **properties)


async def test_a_start_with_params_unmet_takes_nothing(deployment, outside):
    outside.orders = {"A": customers(1)}
    await deployment.apply(outside.job(text=TEXT) + DECLARED)
    await deployment.serve()

    with pytest.raises(UsageError, match="The late fee"):
        await deployment.runs.start("letters")
    async with amqp.reply_queue(deployment) as (replies, arrived):
        await ask(deployment, replies, "typo", {"fee": 5, "dasy": 1})
        assert "did you mean 'days'" in (await amqp.answer(arrived, "typo"))["error"]
        assert await deployment.count("runs") == 0

        await ask(deployment, replies, "right", {"fee": 5})
        assert (await amqp.answer(arrived, "right"))["params"] == {"days": 30, "fee": 5}
    assert json.loads(outside.calls[0].body)["text"] == "5 in 31"


async def test_a_message_with_a_used_key_and_other_params_is_told_so(deployment, outside):
    outside.orders = {"A": customers(1)}
    await deployment.apply(outside.job())
    await deployment.serve("management", "processing")

    async with amqp.reply_queue(deployment) as (replies, arrived):
        await ask(deployment, replies, "first", {"fee": 5})
        await deployment.has(1, "callers")
        await ask(deployment, replies, "meanwhile", {"fee": 7})
        await deployment.has(2, "callers")
        await deployment.serve("send")
        first = await amqp.answer(arrived, "first")
        await ask(deployment, replies, "afterwards", {"fee": 7})

        for name in ("meanwhile", "afterwards"):
            assert await amqp.answer(arrived, name) == first | {"existed": True}
    assert (first["state"], first["params"]) == ("completed", {"fee": 5})
    assert outside.received == outside.everyone_once


async def test_a_schedule_must_meet_the_params(deployment, outside, tmp_path):
    job = outside.job(top='once_per = "run"') + f'[notify]\nurl = "{outside.url}/hook"\n'
    schedule = '[schedule]\ncron = "* * * * *"\n'
    with pytest.raises(UsageError, match=r"schedule\.params.*needs the parameter 'fee'"):
        await deployment.apply(job + schedule + DECLARED)

    # `fanfold run` stores a version without arming it, so the old schedule meets the new job.
    await deployment.apply(job + schedule)
    (path := tmp_path / "new.toml").write_text(job + DECLARED)
    await deployment.runs.apply(read_job(path), arm=False)
    jobs = Jobs(deployment.client)
    [before] = await jobs.listed()
    await deployment.skip_time(timedelta(minutes=1))
    await jobs.tick()

    [after] = await jobs.listed()
    assert {(tick.outcome, tick.run) for tick in after.ticks} == {("missed", None)}
    assert after.next_tick > before.next_tick
    notices = await deployment.sql("SELECT input FROM instances")
    assert b"needs the parameter 'fee'" in notices[0]["input"]


async def test_latest_keeps_the_runs_params_and_asks_for_new_ones(deployment, outside):
    outside.orders = {"A": customers(1)}
    answering(outside, lambda _: 400)
    await deployment.serve()
    top = 'once_per = "{{ params.month }}"'
    run_id = (await deployment.run(outside.job(top=top), params={"month": "May", "old": 1})).id
    outside.on_delivery = None
    await deployment.apply(outside.job(top=top, text=TEXT) + DECLARED + 'month.default = "June"')

    for options, words in [
        ({"latest": True}, "needs the parameter 'fee'"),
        ({"params": {"fee": 5}}, "only together with"),
        ({"latest": True, "params": {"fee": 5, "month": "June"}}, "once_per uses"),
    ]:
        with pytest.raises(UsageError, match=words):
            await deployment.runs.retry(run_id, **options, **ME)
    await deployment.runs.retry(run_id, latest=True, params={"fee": 5}, **ME)

    assert (await deployment.ended(run_id)).params == {"days": 30, "fee": 5, "month": "May"}
    [call] = await until(lambda: outside.accepted)
    assert json.loads(call.body)["text"] == "5 in 31"


def test_a_summary_that_the_first_release_recorded_still_decodes():
    recorded = b"""{"id": "r", "job": "letters", "state": "completed", "total": 1, "pending": 0,
        "sent": 1, "failed": 0, "skipped": 0, "unknown": 0, "cancelled": 0, "duplicates": 0,
        "already_taken": 0, "orders": null, "error": null, "reason": null, "version": 1,
        "started_at": "2026-03-01T06:00:00Z", "ended_at": "2026-03-01T06:00:01Z"}"""

    summary = msgspec.json.decode(recorded, type=Summary)

    assert (summary.sent, summary.params, summary.taken_unsent) == (1, {}, 0)
