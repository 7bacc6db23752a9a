"""What the ledger says about each way that a receiver can answer."""

from datetime import timedelta

from aiohttp import web

from tests.harness.waiting import until

QUICK = 'retry = { attempts = 3, first = "20ms" }\ntimeout = "2s"'

# What the receiver answers, call by call, and then: the state and the calls made without
# deduplication, and the same with it.
SCRIPTS = {
    "ok": ([201], ("sent", 1), ("sent", 1)),
    "busy": ([503, 408, 200], ("sent", 3), ("sent", 3)),
    "always busy": ([408, 503, 503], ("failed", 3), ("failed", 3)),
    "throttled": ([429] * 4 + [200], ("sent", 5), ("sent", 5)),
    "told to wait": (["wait"] * 5 + [200], ("sent", 6), ("sent", 6)),
    "refused": ([422], ("failed", 1), ("failed", 1)),
    "moved": ([301], ("failed", 1), ("failed", 1)),
    "see other": ([303], ("sent", 1), ("sent", 1)),
    "redirected": ([302, 200], ("unknown", 1), ("sent", 2)),
    "conflict": ([409, 200], ("failed", 1), ("sent", 2)),
    "broken": ([500, 200], ("unknown", 1), ("sent", 2)),
    "always broken": ([502, 504, 500], ("unknown", 1), ("unknown", 3)),
    "broken, then refused": ([500, 400], ("unknown", 1), ("unknown", 2)),
    "broken, then busy": ([500, 503, 503], ("unknown", 1), ("unknown", 3)),
    "accepts and hangs": (["hang", 200], ("unknown", 1), ("sent", 2)),
    "disconnects": (["drop", 200], ("unknown", 1), ("sent", 2)),
}


def play(outside, scripts):
    outside.orders = {"A": [{"ref": who, "name": who} for who in scripts]}

    async def answer(call, request):
        step = scripts[call.who][len(outside.calls_for(call.who)) - 1]
        if step == "hang":
            return await outside.hang()
        if step == "drop":
            request.transport.abort()
            return web.Response()
        if step == "wait":
            return web.Response(status=429, headers={"Retry-After": "0"})
        if isinstance(step, int):
            return web.Response(status=step, headers={"Location": "/letters"})
        return step

    outside.on_delivery = answer


async def test_each_answer_gives_its_state_and_repeats_keep_key_and_bytes(deployment, outside):
    play(outside, {who: script for who, (script, _, _) in SCRIPTS.items()})
    await deployment.serve()

    for column, idempotent in ((1, "false"), (2, "true")):
        outside.calls.clear()
        job = outside.job(name=idempotent, deliver=f"{QUICK}\nidempotent = {idempotent}")

        ledger = await deployment.ledger((await deployment.run(job)).id)

        seen = {who: (row.state, len(outside.calls_for(who))) for who, row in ledger.items()}
        assert seen == {who: expected[column] for who, expected in SCRIPTS.items()}
        assert {who: (row.state, row.attempts) for who, row in ledger.items()} == seen
        assert len(set(outside.calls)) == len(SCRIPTS)
        assert "422" in ledger["refused"].error
        assert "500" in ledger["broken, then refused"].error


async def test_the_jobs_own_reading_of_a_reply_decides(deployment, outside):
    def says(status):
        return web.json_response({"status": status, "id": 7})

    play(
        outside,
        {
            "queued": [says("queued")],
            "later": [says("later"), says("queued")],
            "blocked": [says("blocked")],
            "other": [says("other")],
            "doubtful": [web.json_response({"status": "later"}, status=504)],
            "garbled": [web.Response(text="<html>")],
        },
    )
    await deployment.serve()
    rules = f"""{QUICK}
        reply.ok_if = "reply.json.status == 'queued'"
        reply.skip_if = "reply.json.status == 'blocked'"
        reply.retry_if = "reply.json.status == 'later'"
        reply.id = "reply.json.id"
    """

    ledger = await deployment.ledger((await deployment.run(outside.job(deliver=rules))).id)

    assert {who: (row.state, row.receiver_id) for who, row in ledger.items()} == {
        "queued": ("sent", "7"),
        "later": ("sent", "7"),
        "blocked": ("skipped", None),
        "other": ("failed", None),
        "doubtful": ("unknown", None),
        "garbled": ("unknown", None),
    }


async def test_a_long_wait_is_a_timer_and_a_forgotten_key_is_not_used_again(deployment, outside):
    in_ten_minutes = web.Response(status=408, headers={"Retry-After": "600"})
    play(outside, {"told": [in_ten_minutes, 200], "busy": [503, 200], "doubtful": [500, 200]})
    *_, send = await deployment.serve()
    policy = 'idempotent = { remembered = "1h" }\nretry = { first = "30m", max = "30m" }'
    run_id = await deployment.start(outside.job(deliver=policy) + "[pause_on]\noutage = false")
    await deployment.has(3, "instances WHERE service = 'send' AND wake_at > now() + '9 minutes'")

    await deployment.skip_time(timedelta(minutes=10))
    await until(lambda: len(outside.calls_for("told")) == 2)
    await deployment.reaches(run_id, lambda it: it.sent == 1)
    await send.kill()
    await deployment.skip_time(timedelta(hours=1))
    await deployment.serve("send")

    await deployment.ended(run_id)
    ledger = await deployment.ledger(run_id)
    assert {who: (row.state, len(outside.calls_for(who))) for who, row in ledger.items()} == {
        "told": ("sent", 2),
        "busy": ("sent", 2),
        "doubtful": ("unknown", 1),
    }
    assert len(set(outside.calls)) == 3
