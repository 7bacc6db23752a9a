"""Which replies are definite, which ask for a slower pace, and which pause the run."""

from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from time import time

import pytest
from aiohttp import web

from fanfold.outcomes import (
    Failed,
    MustPause,
    MustPauseInDoubt,
    OutcomeUnknown,
    SlowDown,
    TryAgain,
    Unauthorized,
)
from fanfold_jobs.calls.document import Document

ENVOY = "upstream connect error or disconnect/reset before headers. "


@pytest.fixture
def outcome(stand_in, plan_of, variables):
    """What one attempt raises at this reply, or None if the record is sent."""

    async def attempt(status, text="", headers=None, rules=""):
        receiver = await stand_in(lambda _: web.Response(status=status, text=text, headers=headers))
        try:
            await plan_of(receiver=receiver.url, deliver=rules).delivery.send(
                Document("key-1"), variables
            )
        except Exception as error:
            return error
        finally:
            assert len(receiver.received) == 1

    return attempt


@pytest.mark.parametrize(
    ("status", "rules", "kind"),
    [
        (303, "", type(None)),
        *((status, "", OutcomeUnknown) for status in (300, 302, 304, 499)),
        *((status, "", Failed) for status in (301, 307, 308)),
        *((it, f'reply.ok_if = "reply.status == {it}"', type(None)) for it in (302, 303, 307)),
        (302, """reply.ok_if = "'/thanks' in reply.headers.location" """, Failed),
        (303, """reply.ok_if = "'/thanks' in reply.headers.location" """, Failed),
        (303, 'reply.ok_if = "reply.json.queued"', OutcomeUnknown),
        (303, """reply.ok_if = "'queued' in reply.text" """, OutcomeUnknown),
        (302, """reply.ok_if = "'error' not in reply.text" """, OutcomeUnknown),
        (301, 'reply.ok_if = "reply.json.error is not defined"', Failed),
        (308, 'reply.ok_if = "reply.status < 400"', Failed),
        (407, "", Unauthorized),
        (421, "", TryAgain),
        (425, "", TryAgain),
    ],
)
async def test_only_a_status_that_rules_out_an_effect_is_definite(outcome, status, rules, kind):
    assert type(await outcome(status, headers={"Location": "/login"}, rules=rules)) is kind


@pytest.mark.parametrize(
    ("status", "text", "kind"),
    [
        (503, f"{ENVOY}reset reason: connection termination", OutcomeUnknown),
        (503, f"{ENVOY}reset reason: remote reset", OutcomeUnknown),
        (503, ENVOY, OutcomeUnknown),
        (503, f"{ENVOY}retried and the latest reset reason: connection failure", OutcomeUnknown),
        (408, "stream timeout", OutcomeUnknown),
        (503, f"{ENVOY}reset reason: connection failure", TryAgain),
        (503, f"{ENVOY}reset reason: remote connection failure, transport failure", TryAgain),
        (503, f"{ENVOY}reset reason: connection timeout", TryAgain),
        (503, f"{ENVOY}reset reason: overflow", TryAgain),
        (503, "no healthy upstream", TryAgain),
    ],
)
async def test_envoys_refusal_is_definite_only_if_it_passed_nothing_on(outcome, status, text, kind):
    assert type(await outcome(status, text)) is kind


@pytest.mark.parametrize("status", [200, 400, 429, 503])
async def test_unknown_if_comes_before_every_other_rule(outcome, status):
    rules = """reply = { unknown_if = "'Backend fetch' in reply.text", retry_if = "true" }"""
    assert type(await outcome(status, "Backend fetch failed", rules=rules)) is OutcomeUnknown
    assert isinstance(await outcome(status, "Busy", rules=rules), TryAgain)


async def test_pause_if_keeps_the_record_unless_the_attempt_may_have_had_its_effect(outcome):
    rules = """reply = { pause_if = "reply.json.error == 'quota'", id = "reply.json.id" }"""
    for status in 200, 403, 429, 503:
        paused = await outcome(status, '{"error": "quota"}', rules=rules)
        assert type(paused) is MustPause
    for status, more in (500, ""), (302, ""), (303, ""), (200, 'ok_if = "true", '):
        paused = await outcome(status, '{"error": "quota"}', rules=rules.replace("{", "{" + more))
        assert type(paused) is MustPauseInDoubt
    assert await outcome(200, '{"id": 1}', rules=rules) is None


def in_a_minute():
    return datetime.now(UTC) + timedelta(seconds=60)


@pytest.mark.parametrize(
    ("status", "headers"),
    [
        (429, lambda: {"X-RateLimit-Reset": f"{time() + 60:.0f}"}),
        (429, lambda: {"X-RateLimit-Reset": f"{(time() + 60) * 1000:.0f}"}),
        (429, lambda: {"X-Rate-Limit-Reset": in_a_minute().isoformat()}),
        (429, lambda: {"X-RateLimit-Reset": "60"}),
        (429, lambda: {"RateLimit-Reset": "60"}),
        (429, lambda: {"RateLimit": "limit=100, remaining=0, reset=60"}),
        (429, lambda: {"RateLimit": '"day";r=900;t=3000, "minute";r=0;t=60'}),
        (429, lambda: {"Retry-After": "60", "X-RateLimit-Reset": "3000"}),
        (429, lambda: {"X-RateLimit-Reset": "1000000060", "Date": "Sun, 09 Sep 2001 01:46:40 GMT"}),
        (403, lambda: {"Retry-After": format_datetime(in_a_minute(), usegmt=True)}),
        (403, lambda: {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "60"}),
        (503, lambda: {"Retry-After": "60"}),
    ],
)
async def test_a_time_to_come_back_is_read_in_every_usual_form(outcome, status, headers):
    refusal = await outcome(status, headers=headers())
    assert type(refusal) is SlowDown
    assert 45 < refusal.after.total_seconds() <= 61


@pytest.mark.parametrize(
    ("status", "headers", "kind"),
    [
        (429, {"X-RateLimit-Remaining": "4000", "X-RateLimit-Reset": "3000"}, SlowDown),
        (429, {"X-RateLimit-Reset": "soon", "RateLimit": ";;=,"}, SlowDown),
        (503, {"X-RateLimit-Reset": "3000"}, TryAgain),
        (403, {"X-RateLimit-Reset": "3000"}, Failed),
    ],
)
async def test_a_limit_that_is_not_used_up_names_no_time(outcome, status, headers, kind):
    refusal = await outcome(status, headers=headers)
    assert (type(refusal), getattr(refusal, "after", None)) == (kind, None)


@pytest.mark.parametrize(
    ("rules", "sent"),
    [
        ("idempotent = true", ['"key-1"']),
        ("idempotent = { quoted = false }", ["key-1"]),
        ('headers = { idempotency-key = "{{ run.id }}:{{ customer.id }}" }', ["run-1:7"]),
        ('headers = { Idempotency-Key = "" }', []),
    ],
)
async def test_the_key_goes_as_the_job_says(stand_in, plan_of, variables, rules, sent):
    receiver = await stand_in(lambda _: {})
    await plan_of(receiver=receiver.url, deliver=rules).delivery.send(Document("key-1"), variables)
    assert receiver.received[0].headers.getall("Idempotency-Key", []) == sent


@pytest.mark.parametrize(
    ("status", "body", "headers", "rules"),
    [
        (403, {}, {"Retry-After": "1"}, ""),
        (403, {"error": "rateLimitExceeded"}, {}, "reply.json.error == 'rateLimitExceeded'"),
        (200, {"error": "THROTTLED"}, {}, "reply.json.error == 'THROTTLED'"),
    ],
)
async def test_a_throttled_read_is_tried_again(
    stand_in, plan_of, variables, status, body, headers, rules
):
    api = await stand_in(lambda _: web.json_response(body, status=status, headers=headers))
    rule = f'reply.retry_if = "{rules}"' if rules else ""
    plan = plan_of(source=api.url, customers=rule, more=f'[lookups.cms]\nurl = "{api.url}"\n{rule}')
    with pytest.raises(TryAgain, match=f"customers: HTTP {status}"):
        await anext(plan.customers.pages(variables, None))
    with pytest.raises(TryAgain, match=f"lookups.cms: HTTP {status}"):
        await plan.lookups[0].fetch(variables)

    api.answer = lambda _: [{"id": 1}]
    assert len((await anext(plan.customers.pages(variables, None))).rows) == 1
