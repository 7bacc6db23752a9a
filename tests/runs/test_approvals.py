"""People approve along the way."""

import asyncio
import json
from datetime import timedelta

import pytest

from fanfold import FanfoldError
from fanfold_jobs import Approvals
from tests.harness.outside import customers
from tests.harness.waiting import until


@pytest.fixture
def approvals(deployment):
    return Approvals(deployment.client)


async def waiting(approvals, count):
    async def that_many():
        found = await approvals.listed()
        return found if len(found) == count else None

    return await until(that_many)


def rule(name, **keys):
    lines = [f"{key} = {json.dumps(value)}" for key, value in {"name": name, **keys}.items()]
    return "\n".join(["", "[[approvals]]", *lines])


async def test_a_waiting_order_is_a_row_and_holds_up_no_other(deployment, outside, approvals):
    outside.orders = {"A": customers(20, "A"), "B": customers(2, "B"), "C": customers(30, "C")}
    await deployment.serve()
    finance = rule("finance", per="order", when="total > 10", approvers=["finance-1"])
    run_id = await deployment.start(outside.job() + finance)

    asked = {each.order: each for each in await waiting(approvals, 2)}
    await deployment.reaches(run_id, lambda it: it.state == "waiting" and it.sent == 2)
    await deployment.has(0, "instances WHERE owner_id IS NOT NULL")
    assert (asked["A"].total, asked["A"].name, asked["A"].run) == (20, "finance", run_id)
    assert json.loads(asked["A"].samples[1].body) == {"to": "A1", "text": "Hello, Customer 1"}
    with pytest.raises(FanfoldError, match="Only finance-1"):
        await approvals.decide(asked["A"].id, approve=True, by="somebody")
    await approvals.decide(asked["A"].id, approve=True, by="finance-1")
    await approvals.decide(asked["C"].id, approve=False, by="finance-1", note="Wrong prices")

    summary = await deployment.ended(run_id)
    assert (summary.state, summary.sent, summary.cancelled) == ("completed_with_failures", 22, 30)
    assert "Wrong prices" in (await deployment.ledger(run_id))["C0"].error
    assert [each.count for each in await deployment.runs.problems(run_id)] == [30]
    *_, rejection = await deployment.runs.audit(run_id)
    assert (rejection.by, rejection.action) == ("finance-1", "reject")
    assert rejection.detail == "finance for order C: Wrong prices"
    assert (await deployment.run(outside.job())).already_taken == 3

    await deployment.runs.retry(run_id, by="tester", cancelled=True, only="C0")
    [for_one] = await waiting(approvals, 1)
    await approvals.decide(for_one.id, approve=True, by="finance-1")
    await deployment.ended(run_id)
    await deployment.runs.retry(run_id, by="tester", cancelled=True)
    [again] = await waiting(approvals, 1)
    assert (for_one.total, again.total, len(outside.calls)) == (1, 29, 23)
    await approvals.decide(again.id, approve=True, by="finance-1")
    assert (await deployment.ended(run_id)).state == "completed"
    assert outside.received == outside.everyone_once


async def test_a_runs_approvals_come_in_order_once_all_has_loaded(deployment, outside, approvals):
    outside.orders = {"A": customers(5, "A"), "B": customers(7, "B")}
    loaded = asyncio.Event()

    async def hold_b(order, _skip):
        if order == "B":
            await loaded.wait()

    outside.on_page = hold_b
    management, processing, _ = await deployment.serve()
    rules = (
        rule("legal", per="run")
        + rule("rare", per="run", when="total > 99")
        + rule("boss", per="run")
    )
    run_id = await deployment.start(outside.job() + rules)
    await deployment.reaches(run_id, lambda it: it.total == 5)
    assert await approvals.listed() == []
    loaded.set()

    [legal] = await waiting(approvals, 1)
    assert (legal.name, legal.total, legal.order) == ("legal", 12, None)
    # The decision is made while nobody waits for it, and is seen all the same.
    await asyncio.gather(management.term(), processing.term())
    await approvals.decide(legal.id, approve=True, by="tester")
    await deployment.serve("management", "processing")
    [boss] = await waiting(approvals, 1)
    assert (boss.name, outside.calls) == ("boss", [])

    await deployment.runs.pause(run_id, by="tester")
    await deployment.runs.resume(run_id, by="tester", latest=True)
    for name in ("legal", "boss"):
        [again] = await waiting(approvals, 1)
        assert (again.name, outside.calls) == (name, [])
        await approvals.decide(again.id, approve=True, by="tester")

    assert (await deployment.ended(run_id)).state == "completed"
    assert outside.received == outside.everyone_once


async def test_a_decision_that_races_its_timeout_has_one_winner(deployment, outside, approvals):
    outside.orders = {f"O{number}-": customers(1, f"O{number}-") for number in range(40)}
    await deployment.serve()
    run_id = await deployment.start(outside.job() + rule("finance", per="order", timeout="2d"))
    asked = await waiting(approvals, 40)
    await deployment.runs.pause(run_id, by="tester")
    await deployment.skip_time(timedelta(days=5))
    await deployment.runs.resume(run_id, by="tester")

    async def approve(each):
        try:
            await approvals.decide(each.id, approve=True, by="tester")
        except FanfoldError:
            return None
        return f"{each.order}0"

    early = await asyncio.gather(*map(approve, asked[:5]))
    racing = asyncio.gather(*map(approve, asked[5:35]))
    await deployment.skip_time(timedelta(days=2))
    late = await asyncio.gather(*map(approve, asked[35:]))

    won = {*early, *await racing} - {None}
    summary = await deployment.ended(run_id)
    assert None not in early
    assert late == [None] * 5
    assert outside.received == dict.fromkeys(won, 1)
    assert summary.cancelled == 40 - len(won)
    assert len(await deployment.runs.audit(run_id)) == 3 + 40


async def test_cancel_withdraws_a_question(deployment, outside, approvals):
    outside.orders = {"A": customers(3)}
    await deployment.serve()
    run_id = await deployment.start(outside.job() + rule("legal", per="run"))
    [asked] = await waiting(approvals, 1)

    await deployment.runs.cancel(run_id, by="tester")

    summary = await deployment.ended(run_id)
    assert (summary.state, summary.cancelled, outside.calls) == ("cancelled", 3, [])
    with pytest.raises(FanfoldError, match="withdrawn"):
        await approvals.decide(asked.id, approve=True, by="tester")


async def test_a_rejection_during_a_pause_outlasts_a_new_version(deployment, outside, approvals):
    outside.orders = {"A": customers(2, "A"), "B": customers(2, "B")}
    await deployment.serve()
    run_id = await deployment.start(outside.job() + rule("finance"))
    asked = {each.order: each for each in await waiting(approvals, 2)}
    await deployment.runs.pause(run_id, by="tester")

    await approvals.decide(asked["A"].id, approve=False, by="finance-1")
    await deployment.reaches(run_id, lambda it: it.cancelled == 2, 20)
    await deployment.apply(outside.job())
    await deployment.runs.resume(run_id, by="tester", latest=True)

    await deployment.ended(run_id)
    assert set(outside.received) == {"B0", "B1"}
