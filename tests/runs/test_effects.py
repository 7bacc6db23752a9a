"""An effect that has happened is not repeated when its record is taken up again."""

from datetime import timedelta

from tests.harness.outside import customers
from tests.harness.waiting import until
from tests.runs.test_steering import ME, answering, at_rest


async def serve(deployment, outside):
    deployment.configure(secret_letters=f"{outside.url}/letters")
    own = [f"tests.runs.stamping:{service}" for service in ("processing", "send")]
    await deployment.serve("management", *own)


def each_once(*refs):
    return {"order A": 1} | {f"{name} {ref}": 1 for ref in refs for name in ("letter", "stamp")}


async def test_retry_goes_on_after_the_steps_that_happened(deployment, outside):
    outside.orders = {"A": customers(4)}
    statuses = {"stamp A0": 400, "stamp A1": 500, "stamp A2": 500, "letter A3": 400}
    answering(outside, lambda call: statuses.get(call.who))
    await serve(deployment, outside)
    run_id = (await deployment.run(outside.job())).id
    statuses.clear()

    await deployment.runs.resolve(run_id, only="A1", sent=False, **ME)
    assert await deployment.runs.retry(run_id, unknown=True, **ME) == 4

    assert (await deployment.ended(run_id)).sent == 4
    assert outside.received == each_once("A0", "A1", "A2", "A3")
    assert len({call.key for call in outside.calls_for("letter A3")}) == 2
    assert [row.attempts for row in (await deployment.ledger(run_id)).values()] == [3, 3, 3, 3]


async def test_latest_and_a_retry_after_a_cancel_repeat_nothing(deployment, outside):
    outside.orders = {"A": [{"ref": "A0", "slow": True}]}
    await serve(deployment, outside)
    run_id = await deployment.start(outside.job())
    await until(lambda: outside.calls_for("letter A0"))

    async def waits_again():
        await deployment.has(1, "instances WHERE service = 'send' AND state = 'waiting'")

    await deployment.runs.pause(run_id, **ME)
    await at_rest(deployment, run_id)
    await deployment.apply(outside.job(deliver="idempotent = true"))
    await deployment.runs.resume(run_id, latest=True, **ME)
    await waits_again()
    await deployment.runs.cancel(run_id, **ME)
    assert (await deployment.ended(run_id)).cancelled == 1

    await deployment.runs.retry(run_id, cancelled=True, **ME)
    await waits_again()
    await deployment.client.send((await deployment.ledger(run_id))["A0"].instance, "go on")

    assert (await deployment.ended(run_id)).sent == 1
    assert outside.received == each_once("A0")


async def test_a_doubt_that_is_not_out_is_spared_by_a_change_of_receiver(deployment, outside):
    outside.orders = {"A": customers(1)}
    answering(outside, lambda _: 500)
    *_, send = await deployment.serve()
    run_id = await deployment.start(outside.job(deliver='idempotent = true\nretry.first = "1m"'))
    await until(lambda: outside.calls)
    await send.term()
    outside.on_delivery = None

    # The first resume takes the record back, and with no send replica it is not started again.
    for deliver in ("idempotent = true", 'idempotent.remembered = "2d"'):
        await deployment.runs.pause(run_id, **ME)
        await deployment.apply(outside.job(deliver=deliver))
        await deployment.runs.resume(run_id, latest=True, **ME)
    await deployment.skip_time(timedelta(minutes=1))
    await deployment.serve("send")

    assert (await deployment.ended(run_id)).unknown == 1
    assert len(outside.calls) == 1
