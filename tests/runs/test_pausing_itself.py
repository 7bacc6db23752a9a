"""A run pauses itself before a quota or an outage has used up its list."""

import pytest
from aiohttp import web

from tests.harness.mail_server import MailServer
from tests.harness.outside import customers

ME = {"by": "tester"}
CONCURRENCY = 20


def refusing_after(outside, count, status):
    async def answer(_call, _request):
        return web.Response(status=status) if len(outside.accepted) >= count else None

    outside.on_delivery = answer


async def paused(deployment, job):
    await deployment.serve()
    run_id = await deployment.start(job)
    await deployment.reaches(run_id, lambda it: it.state != "running")
    await deployment.has(0, "instances WHERE owner_id IS NOT NULL OR wake_at <= now()")
    await deployment.has(0, "outbox")
    summary = await deployment.runs.summary(run_id)
    assert summary.state == "paused"
    return summary


async def test_a_streak_of_refusals_pauses_a_run_that_began_well(deployment, outside):
    outside.orders = {"A": customers(2000)}
    refusing_after(outside, 1100, 403)

    summary = await paused(deployment, outside.job(deliver=f"concurrency = {CONCURRENCY}"))

    assert "100 records in a row" in summary.reason
    assert "403" in summary.reason
    assert 100 <= (refused := len(outside.calls) - 1100) < 100 + CONCURRENCY
    outside.on_delivery = None
    await deployment.runs.resume(summary.id, **ME)
    assert (await deployment.ended(summary.id)).failed == refused


@pytest.mark.parametrize(
    ("rules", "limit"), [("", 100), ("streak = 30", 30), ("streak = false", 200)]
)
async def test_an_outage_in_doubt_gets_no_call_past_the_limit(deployment, outside, rules, limit):
    outside.orders = {"A": customers(1000)}
    refusing_after(outside, 300, 502)
    job = outside.job(deliver=f"concurrency = {CONCURRENCY}") + f"[pause_on]\n{rules}"

    await paused(deployment, job)

    assert limit <= len(outside.calls) - 300 < limit + CONCURRENCY


@pytest.mark.parametrize(("records", "rules"), [(300, "failed = false"), (100, "")])
async def test_no_pause_where_failures_are_expected_or_nothing_is_left(
    deployment, outside, records, rules
):
    outside.orders = {"A": customers(records)}
    refusing_after(outside, 0, 403)
    await deployment.serve()

    assert (await deployment.run(outside.job() + f"[pause_on]\n{rules}")).failed == records


async def test_pause_if_leaves_the_records_pending(deployment, outside):
    outside.orders = {"A": customers(200)}
    refusing_after(outside, 110, 403)
    job = outside.job(deliver='reply.pause_if = "reply.status == 403"') + "[pause_on]\nauth = false"

    summary = await paused(deployment, job)

    assert (summary.failed, "pause_if" in summary.reason) == (0, True)
    outside.on_delivery = None
    await deployment.runs.resume(summary.id, **ME)
    assert (await deployment.ended(summary.id)).sent == 200
    assert outside.received == outside.everyone_once


async def test_pause_if_does_not_send_a_record_in_doubt_again(deployment, outside):
    outside.orders = {"A": customers(5)}
    refusing_after(outside, 2, 500)
    job = outside.job(deliver='concurrency = 1\nreply.pause_if = "reply.status == 500"')

    summary = await paused(deployment, job)
    outside.on_delivery = None
    await deployment.runs.resume(summary.id, **ME)

    summary = await deployment.ended(summary.id)
    assert (summary.sent, summary.unknown, len(outside.calls)) == (4, 1, 5)


async def test_a_mail_accounts_quota_pauses_at_once(deployment, outside):
    outside.orders = {"A": customers(40)}

    async def over_quota(_connection, _mail):
        return "550 5.4.5 Daily user sending limit exceeded" * (len(server.accepted) >= 20)

    async with MailServer().serving() as server:
        server.on_message = over_quota
        summary = await paused(deployment, outside.mail_job(server.url))
        assert (summary.failed, "5.4.5" in summary.reason) == (0, True)
        server.on_message = None
        await deployment.runs.resume(summary.id, **ME)
        assert (await deployment.ended(summary.id)).sent == len(server.accepted) == 40
