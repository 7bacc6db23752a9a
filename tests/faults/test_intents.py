"""Intents that are committed ahead of a slot, or beside an e-mail's envelope."""

import asyncio
import signal
from collections import Counter

import pytest

from tests.harness.mail_server import MailServer
from tests.harness.outside import customers
from tests.harness.waiting import until

ME = {"by": "tester"}
INTENTS = "steps WHERE name = 'deliver' AND marked"


@pytest.fixture
async def mail_server():
    async with MailServer().serving() as server:
        yield server


@pytest.fixture
async def five_open_and_five_next(deployment, outside):
    """A run to a receiver that deduplicates, and that answers once the event is set."""
    outside.orders, answer = {"A": customers(60)}, asyncio.Event()

    async def hold(_call, _request):
        await answer.wait()

    outside.on_delivery = hold
    *_, send = await deployment.serve()
    run_id = await deployment.start(outside.job(deliver="concurrency = 5\nidempotent = true"))
    await until(lambda: outside.open_calls == 5)
    await deployment.has(10, INTENTS)
    return run_id, send, answer


async def test_a_cancel_makes_no_unknown_of_an_intent_that_waits_for_a_slot(
    deployment, outside, five_open_and_five_next
):
    run_id, _, answer = five_open_and_five_next

    await deployment.runs.cancel(run_id, **ME)
    await deployment.has(5, INTENTS)
    answer.set()

    summary = await deployment.ended(run_id)
    assert (summary.sent, summary.cancelled, summary.unknown) == (5, 55, 0)
    assert len(outside.calls) == 5


async def test_no_more_than_concurrency_calls_begin_after_a_pause(
    deployment, outside, five_open_and_five_next
):
    run_id, _, answer = five_open_and_five_next

    await deployment.runs.pause(run_id, **ME)
    answer.set()
    await deployment.has(0, "instances WHERE owner_id IS NOT NULL")

    assert 5 <= len(outside.calls) <= 10
    await deployment.runs.resume(run_id, **ME)
    assert (await deployment.ended(run_id)).sent == 60
    assert outside.received == outside.everyone_once


async def test_term_withdraws_the_intents_that_wait_for_a_slot(
    deployment, outside, five_open_and_five_next
):
    run_id, send, answer = five_open_and_five_next

    send.signal(signal.SIGTERM)
    await deployment.has(5, "instances WHERE owner_id IS NOT NULL")
    answer.set()
    assert await send.ended() == 0
    await deployment.runs.cancel(run_id, **ME)
    await deployment.serve("send")

    summary = await deployment.ended(run_id)
    assert (summary.sent, summary.unknown, len(outside.calls)) == (5, 0, 5)


async def test_an_envelope_leaves_before_its_intent_is_safe_and_the_message_after(
    deployment, outside, mail_server
):
    outside.orders, envelopes = {"A": customers(9)}, []

    async with deployment.connection() as connection:

        async def block_commits_after_the_first(_connection, _mail):
            if len(mail_server.offered) == 1:
                await connection.execute("BEGIN; LOCK steps IN SHARE MODE")

        async def note(_connection, address):
            envelopes.append(address)

        mail_server.on_message, mail_server.on_recipient = block_commits_after_the_first, note
        await deployment.serve()
        run_id = await deployment.start(outside.mail_job(mail_server.url, "concurrency = 1"))
        await until(lambda: len(envelopes) == 2)
        await deployment.has(1, "pg_locks WHERE relation = 'steps'::regclass AND NOT granted")
        assert len(mail_server.offered) == 1

    assert (await deployment.ended(run_id)).sent == 9
    assert len({mail.recipients[0] for mail in mail_server.offered}) == 9


async def test_a_cancel_during_the_envelope_sends_nothing(deployment, outside, mail_server):
    outside.orders, answer, envelopes = {"A": customers(9)}, asyncio.Event(), []

    async def hold(_connection, address):
        envelopes.append(address)
        await answer.wait()

    mail_server.on_recipient = hold
    await deployment.serve()
    run_id = await deployment.start(outside.mail_job(mail_server.url))
    await until(lambda: len(envelopes) == 3)

    await deployment.runs.cancel(run_id, **ME)
    await deployment.reaches(run_id, lambda it: it.cancelled == 6)
    answer.set()

    summary = await deployment.ended(run_id)
    assert (summary.cancelled, mail_server.offered) == (9, [])


async def test_a_kill_leaves_one_unknown_for_each_mail_connection(deployment, outside, mail_server):
    deployment.configure(lease="3s")
    outside.orders, mail_server.on_message = {"A": customers(40)}, mail_server.hang
    *_, send = await deployment.serve()
    run_id = await deployment.start(outside.mail_job(mail_server.url))
    await until(lambda: len(mail_server.offered) == 3)

    await send.kill()
    mail_server.on_message = None
    await deployment.serve("send")

    summary = await deployment.ended(run_id)
    assert (summary.sent, summary.unknown) == (37, 3)
    offered = Counter(mail.recipients[0].partition("@")[0] for mail in mail_server.offered)
    assert offered == outside.everyone_once
