"""The master data hub as its README runs it, and while its replicas are killed."""

import asyncio
import json
import random
import string
import sys
from collections import Counter, defaultdict
from time import monotonic

import pytest

from fanfold_jobs import Approvals
from tests.faults.hub import EXAMPLE, SYSTEMS, Systems, installed
from tests.harness.waiting import until

FIELDS = ("version", "name", "email", "address")


@pytest.fixture
async def hub(deployment):
    async with installed(deployment):
        yield deployment


async def test_the_sample_changes_become_two_customers_after_one_approval(hub):
    await hub.serve("hub:app")
    script = await asyncio.create_subprocess_exec(
        *(sys.executable, "systems.py", "changes.csv"),
        cwd=EXAMPLE,
        env=hub.environment,
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        [asked] = await until(Approvals(hub.client).listed)
        assert "<m.okonkwo@example.org>" in asked.question
        assert "<margarethe@example.com>" in asked.question
        await Approvals(hub.client).decide(asked.id, approve=True, by="steward")
        printed = (await asyncio.wait_for(script.communicate(), 60))[0].decode()
    finally:
        if script.returncode is None:
            script.kill()

    keys = await hub.sql(
        "SELECT array_agg(key ORDER BY system) FROM customer_keys GROUP BY customer_id"
    )
    assert sorted(row[0] for row in keys) == [["A/77", "C-1"], ["C-2", "1001"]]
    assert printed.count("got the receipt") == await hub.count("customer_history") == 5
    assert printed.count("now has") == 10
    assert printed.count("the hub has said goodbye") == 3


async def test_a_bad_change_and_a_refusing_system_are_named_in_receipts(hub):
    good = {"key": "1", "name": "Ada Byron", "email": "ada@example.com", "address": "1 Mill Lane"}
    await hub.serve("hub:app")
    async with hub.channel() as channel:
        systems = await Systems(hub, channel).listen()
        systems.refusing.add("shop")
        await systems.publish(systems.turns("a", "crm", [{"key": "1"}, good | {"key": "\0"}, good]))
        await systems.publish(systems.turns("b", "payroll", [good]))

        missing, unstorable, applied, end = await until(lambda: systems.receipts("a"))
        [stranger, *_] = await until(lambda: [*systems.heard["receipts"]["b"].values()])

    assert "`name`" in missing["body"]["refused"]
    assert "$.key" in unstorable["body"]["refused"]
    assert applied["body"]["behind"] == {"shop": "The other side failed: Read only."}
    assert end["end"] is True
    assert "error" in stranger
    assert await hub.count("customer_history") == 1


async def test_each_change_is_applied_once_and_in_order_while_replicas_are_killed(hub):
    await changes_and_kills(hub, conversations=6, length=25, kills=4)


@pytest.mark.soak
@pytest.mark.timeout(3600)
async def test_five_thousand_changes_and_fifty_kills(hub):
    print(json.dumps(await changes_and_kills(hub, conversations=50, length=100, kills=50)))


async def changes_and_kills(hub, conversations, length, kills):
    chance, total = random.Random(6), conversations * length
    sent = invent_changes(chance, conversations, length)
    hub.configure(lease="2s")
    replicas = await hub.serve("hub:app", "hub:app")
    verdicts, began = [], monotonic()

    async def decide():
        approvals = Approvals(hub.client)
        while True:
            for asked in await until(approvals.listed, 3600):
                verdicts.append(len(verdicts) % 2 == 0)
                await approvals.decide(asked.id, approve=verdicts[-1], by="steward")

    async def applied(count):
        async def reached():
            return await hub.count("customer_history") >= count

        await until(reached, what=f"{count} changes to be applied")

    async with hub.channel() as channel, asyncio.TaskGroup() as tasks:
        steward = tasks.create_task(decide())
        systems = await Systems(hub, channel).listen()
        turns = [systems.turns(name, name.partition(":")[0], it) for name, it in sent.items()]
        # Roughly in order, and a share before each kill, so that kills meet arrivals too.
        placed = [(at, turn) for each in turns for at, turn in enumerate(each)] * 2
        placed.sort(key=lambda it: it[0] + chance.uniform(0, 4))
        messages, share = [turn for _, turn in placed], len(placed) // kills + 1
        await systems.publish(messages[: 6 * conversations * 2])
        del messages[: 6 * conversations * 2]
        for number in range(kills):
            await applied(total * number // (kills + 1) + 1)
            await systems.publish(messages[number * share : (number + 1) * share])
            await replicas[number % 2].kill()
            assert await hub.count("instances WHERE ended_at IS NULL"), "nothing was under way"
            [replicas[number % 2]] = await hub.serve("hub:app")
        await applied(total)
        await until(lambda: all(map(systems.receipts, sent)), what="the last receipts")
        await hub.has(0, "outbox")
        steward.cancel()
    seconds = monotonic() - began

    await judge(hub, sent, systems)
    assert set(verdicts) == {True, False}
    assert await hub.count("instances WHERE state = 'completed' AND restarts > 0") == conversations
    assert await hub.depth("dead-letters") == 0
    interrupted = await hub.count("events WHERE event = 'aborted'")
    assert interrupted
    return {
        "changes": total,
        "kills": kills,
        "seconds": round(seconds),
        "instances interrupted": interrupted,
        "approvals": len(verdicts),
        "messages that the hub repeated": systems.repeats,
    }


def invent_changes(chance, conversations, length):
    """Each has an address of its own. People are shared, so conversations meet on records."""

    def word():
        return "".join(chance.choices(string.ascii_lowercase, k=9)).title()

    people = [f"{word()} {word()}" for _ in range(conversations * length // 10)]
    sent = {}
    for number in range(conversations):
        conversation, known = f"{SYSTEMS[number % 3]}:{number}", []
        for key, name in enumerate(chance.sample(people, length // 4)):
            doubtful = key % 5 == 4
            email = f"{word() if doubtful else name.replace(' ', '.')}@example.com"
            known.append({"key": f"{number}-{key}", "name": name + "e" * doubtful, "email": email})
        sent[conversation] = [
            chance.choice(known) | {"address": f"{place} {conversation}"} for place in range(length)
        ]
    return sent


async def judge(hub, sent, systems):
    applied, versions, latest = defaultdict(list), defaultdict(list), {}
    for row in await hub.sql("SELECT * FROM customer_history ORDER BY id"):
        customer = {"id": row["customer_id"], **{field: row[field] for field in FIELDS}}
        applied[conversation_of(customer)].append((row["key"], customer))
        versions[customer["id"]].append(customer["version"])
        latest[customer["id"]] = customer
    assert {row["id"]: dict(row) for row in await hub.sql("SELECT * FROM customers")} == latest
    assert all(each == list(range(1, len(each) + 1)) for each in versions.values())
    assert applied.keys() == sent.keys()
    assert systems.contradictions == []

    updates = {system: defaultdict(list) for system in SYSTEMS}
    for system in SYSTEMS:
        for dialog in systems.heard[system].values():
            assert Counter(dialog.keys()) == Counter(range(1, len(dialog) + 1))
            assert dialog[len(dialog)].get("end")
            for customer in (said["body"] for said in dialog.values() if "body" in said):
                updates[system][conversation_of(customer)].append(customer)
    for conversation, changes in sent.items():
        rows = applied[conversation]
        assert [{"key": key} | {it: row[it] for it in FIELDS[1:]} for key, row in rows] == changes
        customers = [customer for _, customer in rows]
        receipts = [said.get("body") for said in systems.receipts(conversation)]
        assert receipts == [{"customer": each, "behind": {}} for each in customers] + [None]
        for system in SYSTEMS:
            own = conversation.startswith(system)
            assert updates[system][conversation] == ([] if own else customers)


def conversation_of(customer):
    return customer["address"].split()[1]
