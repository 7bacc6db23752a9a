"""Schedules, on the database's clock."""

import asyncio
import json
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise

import pytest

from fanfold_contracts.engine.errors import UsageError
from fanfold_jobs import Jobs, read_job
from fanfold_jobs.schedules.ticks import MAX_TICKS_NOT_RUN
from tests.harness.outside import customers
from tests.harness.waiting import until


def scheduled(outside, cron, more="", *, once_per="ever", **options):
    job = outside.job(top=f'once_per = "{once_per}"', **options)
    return f'{job}\n[schedule]\ncron = "{cron}"\n{more}'


async def go_to(deployment, *moment):
    [(now,)] = await deployment.sql(f"SELECT {deployment.namespace}.now()")
    await deployment.skip_time(datetime(*moment, tzinfo=UTC) - now)


async def ticks(deployment, job="letters"):
    rows = await deployment.sql("SELECT * FROM ticks WHERE job = $1 ORDER BY due_at", job)
    return [(f"{row['due_at']:%d %H:%M}", row["outcome"]) for row in rows]


async def test_two_replicas_start_one_run_a_tick_and_send_each_order_once(deployment, outside):
    outside.orders = {"A": customers(3, "A"), "B": customers(3, "B")}
    gate = asyncio.Event()

    async def hold(_call, _request):
        await gate.wait()

    outside.on_delivery = hold
    await go_to(deployment, 2040, 1, 10, 9, 1)
    text = "{{ params.region }} {{ run.date }}"
    await deployment.apply(scheduled(outside, "0 * * * *", 'params.region = "north"', text=text))
    # Longer than the time skipped, so that no replica is taken for dead.
    deployment.configure(lease="1d")
    await deployment.serve("management", "management", "processing", "send")

    for count in (1, 2, 3):
        await deployment.skip_time(timedelta(hours=1))
        await deployment.has(count, "ticks")
        await until(lambda: len(outside.calls) == 6)
    gate.set()

    [job] = await Jobs(deployment.client).listed()
    summaries = [await deployment.ended(tick.run) for tick in reversed(job.ticks)]
    assert await deployment.count("runs") == 3
    assert [(it.sent, it.already_taken) for it in summaries] == [(6, 0), (0, 2), (0, 2)]
    assert outside.received == outside.everyone_once
    assert json.loads(outside.calls[0].body)["text"] == "north 2040-01-10"
    assert job.next_tick == datetime(2040, 1, 10, 13, tzinfo=UTC)


async def test_a_tick_past_catch_up_is_missed_and_a_long_outage_is_bounded(deployment, outside):
    jobs = Jobs(deployment.client)
    await go_to(deployment, 2040, 1, 10, 5, 0)
    await deployment.apply(scheduled(outside, "0 6 * * *"))
    await deployment.apply(scheduled(outside, "0 6 * * *", 'catch_up = "6h"', name="patient"))

    await go_to(deployment, 2040, 1, 10, 11, 0)
    await asyncio.gather(*(jobs.tick() for _ in range(4)))

    assert await ticks(deployment) == [("10 06:00", "missed")]
    assert await ticks(deployment, "patient") == [("10 06:00", "started")]
    assert [row["job"] for row in await deployment.sql("SELECT job FROM runs")] == ["patient"]

    await deployment.apply(scheduled(outside, "* * * * *", 'catch_up = "3m"', name="often"))
    await go_to(deployment, 2045, 1, 10, 11, 0, 20)
    await jobs.tick()

    often = await ticks(deployment, "often")
    assert len(often) == MAX_TICKS_NOT_RUN + 3
    assert often[-4:] == [
        ("10 10:57", "missed"),
        *((time, "started") for time in ("10 10:58", "10 10:59", "10 11:00")),
    ]


async def test_overlap_skip_runs_only_the_newest_tick_and_none_beside_a_live_run(
    deployment, outside
):
    jobs = Jobs(deployment.client)
    await go_to(deployment, 2040, 1, 10, 9, 1)
    await deployment.apply(scheduled(outside, "*/10 * * * *", once_per="run"))

    for minute in (25, 35):
        await go_to(deployment, 2040, 1, 10, 9, minute)
        await jobs.tick()
    deployment.configure(lease="1d")
    await deployment.serve("management")
    await deployment.has(1, "runs WHERE ended_at IS NOT NULL")
    await go_to(deployment, 2040, 1, 10, 9, 40)
    await deployment.has(4, "ticks")

    outcomes = [outcome for _, outcome in await ticks(deployment)]
    assert outcomes == ["skipped", "started", "skipped", "started"]


async def test_runs_across_both_changes_of_the_clocks(deployment, outside):
    jobs, zone = Jobs(deployment.client), 'timezone = "Europe/Berlin"\ncatch_up = "3d"'
    for day, hours in (date(2040, 3, 25), 23), (date(2040, 10, 28), 25):
        await go_to(deployment, day.year, day.month, day.day - 1, 12, 30)
        await deployment.apply(scheduled(outside, "30 2 * * *", zone, name=f"daily {day}"))
        await deployment.apply(scheduled(outside, "0 * * * *", zone, name=f"hourly {day}"))
        for _ in range(4):
            await deployment.skip_time(timedelta(hours=10))
            await jobs.tick()

        assert await deployment.count(f"runs WHERE job = 'daily {day}' AND date = '{day}'") == 1
        assert (
            await deployment.count(f"runs WHERE job = 'hourly {day}' AND date = '{day}'") == hours
        )
        rows = await deployment.sql(
            f"SELECT due_at FROM ticks WHERE job = 'hourly {day}' ORDER BY 1"
        )
        assert {b[0] - a[0] for a, b in pairwise(rows)} == {timedelta(hours=1)}
        await jobs.disable(f"daily {day}")
        await jobs.disable(f"hourly {day}")


async def test_arming_disabling_and_enabling(deployment, outside, tmp_path):
    jobs = Jobs(deployment.client)

    async def apply(text, **options):
        (tmp_path / "job.toml").write_text(text)
        await deployment.runs.apply(read_job(tmp_path / "job.toml"), **options)
        return await next_tick()

    async def next_tick():
        [job] = await jobs.listed()
        return job.next_tick and f"{job.next_tick:%d %H:%M}"

    await go_to(deployment, 2040, 1, 10, 5, 0)
    assert await apply(scheduled(outside, "0 6 * * *"), arm=False) is None
    assert await apply(scheduled(outside, "0 6 * * *")) == "10 06:00"
    assert await apply(outside.job(), arm=False) == "10 06:00"
    await go_to(deployment, 2040, 1, 10, 6, 5)
    assert await apply(scheduled(outside, "0 6 * * *", text="New")) == "10 06:00"
    assert await apply(scheduled(outside, "0 7 * * *")) == "10 07:00"

    await jobs.disable("letters")
    assert await apply(scheduled(outside, "0 8 * * *")) is None
    await go_to(deployment, 2040, 1, 10, 8, 5)
    await jobs.tick()
    [job] = await jobs.listed()
    assert (job.disabled, job.cron, job.timezone) == (True, "0 8 * * *", "UTC")
    await jobs.enable("letters")
    await jobs.tick()
    assert await next_tick() == "11 08:00"
    assert await deployment.count("runs") == await deployment.count("ticks") == 0

    assert await apply(outside.job()) is None
    with pytest.raises(UsageError, match="did you mean 'letters'"):
        await jobs.disable("leters")
