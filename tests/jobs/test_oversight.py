"""The keys with which a job is scheduled, approved, paused, paced, reported and forgotten."""

import math
from datetime import timedelta

import pytest
from aiohttp import web

from fanfold.outcomes import Failed, SlowDown, TryAgain, Unauthorized
from fanfold_contracts.engine.errors import UsageError
from fanfold_contracts.engine.policies import PROFILES, Event, PauseOn
from fanfold_jobs.jobfile.policies import Retention
from fanfold_jobs.jobfile.schedule import Schedule
from fanfold_jobs.validation import read_job

FULL = """
    [orders]
    url = "http://127.0.0.1/orders"
    rate = "1800/h"

    [lookups.cms]
    url = "http://127.0.0.1/cms"
    rate = "120/m"

    [schedule]
    cron = "*/5  6-20 * * 1-5"
    timezone = "Europe/Berlin"
    params = { region = "north", since = 2026-01-01 }

    [[approvals]]
    name = "finance"
    when = "total > 1000 and order.kind == 'invoice'"
    approvers = ["finance-1", "finance-2"]
    timeout = "2d"
    on_timeout = "approve"

    [[approvals]]
    name = "legal"
    per = "run"

    [pause_on]
    auth = false
    outage = false
    failed = 10
    unknown = "2.5%"
    min_sample = 20

    [notify]
    url = "http://127.0.0.1/{{ secret.HOOK }}"
    events = ["paused"]

    [tracking]
    profile = ["started", "custom"]

    [retention]
    ledger = "7d"
"""


async def test_every_key_is_read_and_survives_storage(plan_of, variables):
    plan = plan_of(top='once_per = "run"', deliver='rate = "500/s"\nconcurrency = 7', more=FULL)
    job, (finance, legal) = plan.job, plan.approvals

    assert job.run_date_zone == "Europe/Berlin"
    assert job.schedule == Schedule(
        cron="*/5 6-20 * * 1-5",
        timezone="Europe/Berlin",
        overlap="skip",
        params={"region": "north", "since": "2026-01-01"},
    )
    assert (finance.name, finance.per, legal.per) == ("finance", "order", "run")
    assert (finance.approvers, legal.approvers) == (("finance-1", "finance-2"), ())
    assert (finance.timeout, finance.approve_on_timeout) == (timedelta(days=2), True)
    assert (legal.timeout, legal.approve_on_timeout) == (None, False)
    invoice = variables | {"order": {"kind": "invoice"}}
    assert (finance.wanted(invoice, 1000), finance.wanted(invoice, 1001)) == (False, True)
    assert legal.wanted(variables, 0)
    with pytest.raises(Failed, match=r"approvals\.finance\.when: order\.kind is missing"):
        finance.wanted(variables | {"order": {}}, 1001)
    assert job.pause_on == PauseOn(
        auth=False,
        outage=None,
        failed_count=10,
        failed_share=None,
        unknown_count=None,
        unknown_share=0.025,
        min_sample=20,
    )
    rates = [plan.orders.rate, plan.lookups[0].rate, plan.delivery.rate]
    assert [rate.per_second for rate in rates] == [0.5, 2, 500]
    assert len({rate.name for rate in rates}) == 3
    assert (plan.customers.rate.per_second, plan.delivery.concurrency) == (math.inf, 7)
    assert (plan.hook.events, plan.secrets) == (("paused",), ["HOOK"])
    assert job.tracked == (Event.STARTED, Event.CUSTOM)
    assert job.retention == Retention(tracking=timedelta(days=7), ledger=timedelta(days=7))


async def test_the_defaults(plan_of):
    job = plan_of().job
    assert (job.schedule, job.run_date_zone, job.approvals, job.notify) == (None, "UTC", (), None)
    assert (job.pause_on, job.tracked) == (PauseOn(), PROFILES["errors"])
    assert job.retention == Retention(tracking=timedelta(days=30), ledger=timedelta(days=400))
    assert plan_of(more='[tracking]\nprofile = "none"').job.tracked == ()
    scheduled = plan_of(top='once_per = "ever"', more='[schedule]\ncron = "0 6 * * *"').job
    assert (scheduled.schedule.overlap, scheduled.schedule.catch_up) == (
        "allow",
        timedelta(hours=1),
    )


DAILY = '[schedule]\ncron = "0 6 * * *"\n'
APPROVAL = '[[approvals]]\nname = "a"\n'
HOOK = '[notify]\nurl = "http://a"\n'
WRONG = [
    ("[schedule]", "schedule.cron is missing"),
    ('[schedule]\ncron = "@daily"', "schedule.cron must have five fields"),
    ('[schedule]\ncron = "0 0 6 * * *"', "schedule.cron must have five fields"),
    ('[schedule]\ncron = "0 25 * * *"', "schedule.cron has a bad hour"),
    ('[schedule]\ncron = "*/0 * * * *"', "schedule.cron has a bad minute"),
    ('[schedule]\ncron = "0 0 30 2 *"', "schedule.cron has a bad day-of-month"),
    (DAILY + 'timezone = "Berlin"', "did you mean Europe/Berlin?"),
    (DAILY + 'timezone = "localtime"', "schedule.timezone must be a zone"),
    (DAILY + 'overlap = "skp"', "did you mean skip?"),
    (DAILY + 'catchup = "1h"', "did you mean catch_up?"),
    (DAILY + "params = { a = inf }", "schedule.params must hold only finite numbers"),
    ('[approvals]\nname = "a"', "each headed [[approvals]]"),
    ('[[approvals]]\nper = "run"', "approvals.1.name is missing"),
    (APPROVAL * 2, "approvals.2.name is 'a', as is that of an earlier"),
    (APPROVAL + 'per = "customer"', 'approvals.a.per takes "order", "run"'),
    (APPROVAL + "approvers = []", "approvals.a.approvers must name a token"),
    (APPROVAL + 'approvers = "ada"', "approvals.a.approvers must be a list"),
    (APPROVAL + 'on_timeout = "approve"', "approvals.a.on_timeout needs a timeout"),
    (APPROVAL + 'when = "totl > 1"', "did you mean total?"),
    (APPROVAL + 'when = "order.big"', "approvals.a.when uses order"),
    (APPROVAL + 'per = "run"\nwhen = "order.big"\n[orders]\nurl = "http://a"', "uses order"),
    ("[pause_on]\nfailed = 0.5", "pause_on.failed must be a count"),
    ("[pause_on]\nfailed = true", "pause_on.failed must be a count"),
    ('[pause_on]\nunknown = "101%"', "pause_on.unknown must be a count"),
    ("[pause_on]\noutage = true", "pause_on.outage must be a duration"),
    (HOOK + 'events = ["run_end"]', "did you mean run_ended?"),
    (HOOK + 'json = { a = "{{ notice.txt }}" }', "notify.json.a uses notice.txt"),
    (HOOK + 'rate = "0/s"', "notify.rate must be at least"),
    (HOOK + "rate = 5", "notify.rate must be calls a second"),
    ('[tracking]\nprofile = "error"', "did you mean errors?"),
    ('[tracking]\nprofile = ["retry"]', "did you mean retried?"),
    ('[retention]\ntracking = "9d"\nledger = "8d"', "must not be longer than ledger"),
]


@pytest.mark.parametrize(("more", "expected"), WRONG)
def test_a_wrong_key_gets_one_sentence(job_file, more, expected):
    with pytest.raises(UsageError) as refusal:
        read_job(job_file(top='once_per = "ever"', more=more))
    assert expected in str(refusal.value)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("status", "raised"), [(401, Unauthorized), (403, Failed), (429, SlowDown), (503, TryAgain)]
)
async def test_a_401_and_a_429_are_told_apart(stand_in, plan_of, variables, status, raised):
    system = await stand_in(lambda _: web.Response(status=status))
    plan = plan_of(receiver=system.url, more=f'[lookups.cms]\nurl = "{system.url}"\ncache = "1m"')

    with pytest.raises(raised) as of_lookup:
        await plan.lookups[0].fetch(variables)
    with pytest.raises(raised) as of_delivery:
        await plan.delivery.send(plan.delivery.compose(variables, "key"), variables)

    assert of_lookup.type is of_delivery.type is raised


@pytest.mark.parametrize(("status", "raised"), [(500, TryAgain), (429, SlowDown), (404, Failed)])
async def test_a_hook_gets_its_own_template_and_a_doubt_is_retried(
    stand_in, plan_of, status, raised
):
    system = await stand_in(lambda _: web.Response(status=status))
    template = 'json = { content = "{{ notice.text }}" }'
    hook = plan_of(more=f'[notify]\nurl = "{system.url}"\n{template}').hook
    notice = {"text": "It is paused."}

    with pytest.raises(raised):
        await hook.send(hook.compose(notice, "key"), notice)

    [call] = system.received
    assert (call.method, call.body) == ("POST", b'{"content":"It is paused."}')
    assert call.headers["Idempotency-Key"] == '"key"'
