"""A seeded schedule of faults against real processes and servers, judged by the receiver.

Two runs go at once: one to a receiver that deduplicates, and one to a receiver that does not.
"""

import asyncio
import random
import signal
from collections import Counter, defaultdict
from contextlib import suppress

import asyncpg
from aiohttp import web

from tests.harness.outside import Outside, customers
from tests.harness.replicas import SERVICES
from tests.harness.waiting import until

ORDERS = 10
CONCURRENCY = 50
LEASE_SECONDS = 3
NEVER_PAUSING = "[pause_on]\nunknown = false\noutage = false"
QUEUES = ["processing", "send", "send", "management.replies", "processing.replies", "dead-letters"]


class Faults:
    """Each public method is a kind of fault. It returns once the fault has been lifted."""

    def __init__(self, stage, replicas, runs):
        self._runs = runs
        """Each run's id, and whether its receiver deduplicates."""
        self._stage = stage
        self._deployment = stage.deployment
        self._replicas = replicas
        self._busy = defaultdict(asyncio.Lock)
        self.crippled_brokers = 0

    async def kill_service(self, dice):
        async with self._busy[slot := self._slot(dice)]:
            await self._replicas[slot].kill()
            await self._replace(slot)

    async def term_service(self, dice):
        async with self._busy[slot := self._slot(dice)]:
            assert await self._replicas[slot].term() == 0
            await self._replace(slot)

    async def freeze_service(self, dice):
        async with self._busy[slot := self._slot(dice)]:
            self._replicas[slot].signal(signal.SIGSTOP)
            await asyncio.sleep(LEASE_SECONDS * dice.uniform(1.2, 2))
            self._replicas[slot].signal(signal.SIGCONT)

    async def kill_broker(self, _dice):
        await self._bounce("broker", self._stage.servers.rabbitmq, self._stage.kill_broker)

    async def restart_broker(self, _dice):
        await self._bounce(
            "broker", self._stage.servers.rabbitmq, self._stage.servers.rabbitmq.stop
        )

    async def kill_store(self, _dice):
        await self._bounce("store", self._stage.servers.postgres, self._stage.servers.postgres.kill)

    async def restart_store(self, _dice):
        await self._bounce("store", self._stage.servers.postgres, self._stage.servers.postgres.stop)

    async def silence_broker(self, dice):
        await self._silence(self._stage.broker, dice)

    async def silence_store(self, dice):
        await self._silence(self._stage.store, dice)

    async def cut_broker(self, _dice):
        self._stage.broker.cut()

    async def cut_store(self, _dice):
        self._stage.store.cut()

    async def block_broker(self, dice):
        async with self._busy["broker"], self._stage.memory_alarm():
            await asyncio.sleep(dice.uniform(1, 3))

    async def block_store(self, dice):
        table = dice.choice(["owners", "instances", "outbox", "items", "steps"])
        async with self._busy["store"], self._deployment.connection() as connection:
            with suppress(asyncpg.DeadlockDetectedError):
                async with connection.transaction():
                    await connection.execute(f"LOCK {table} IN EXCLUSIVE MODE")
                    await asyncio.sleep(dice.uniform(1, 1.5 * LEASE_SECONDS))

    async def lose_commit_answers(self, dice):
        self._stage.store.lose_commit_answers(dice.randint(5, 25), every=dice.randint(1, 4))

    async def purge_queue(self, dice):
        async with self._busy["broker"]:
            await self._on_queue(dice, lambda channel, name: channel.queue_purge(name))

    async def delete_queue(self, dice):
        """Just after the broker's start this can cripple it, which only a person can mend."""
        async with self._busy["broker"]:
            await self._on_queue(dice, lambda channel, name: channel.queue_delete(name))
            self.crippled_brokers += await self._stage.restart_broker_if_crippled()

    async def delete_exchange(self, _dice):
        async with self._busy["broker"], self._deployment.channel() as channel:
            await channel.exchange_delete(self._deployment.namespace)

    async def pause_and_resume(self, dice):
        run_id, runs = dice.choice(list(self._runs)), self._deployment.runs
        async with self._busy[run_id]:
            await self._steer(runs.pause, run_id)
            await asyncio.sleep(dice.uniform(0, 3))
            await self._steer(runs.resume, run_id)

    async def cancel_and_retry(self, dice):
        run_id, runs = dice.choice(list(self._runs)), self._deployment.runs
        async with self._busy[run_id]:
            await self._deployment.reaches(run_id, lambda it: it.total, 300)
            await self._steer(runs.cancel, run_id)
            await self._deployment.reaches(run_id, lambda it: it.state == "cancelled", 300)
            assert await self._steer(runs.retry, run_id, cancelled=True, unknown=self._runs[run_id])

    async def _steer(self, act, run_id, **options):
        async with self._busy["store"]:
            return await act(run_id, by="the soak", **options)

    def _slot(self, dice):
        return dice.randrange(len(self._replicas))

    async def _replace(self, slot):
        """As a container platform would: again, if it gives up on a server that is down."""
        while True:
            replica = self._replicas[slot] = self._deployment.spawn(self._replicas[slot].service)
            await until(lambda it=replica: "is up" in it.output or not it.alive, 120)
            if replica.alive:
                return
            assert "Cannot use" in replica.output

    async def _bounce(self, name, server, end):
        async with self._busy[name]:
            await end()
            await server.start()

    async def _silence(self, proxy, dice):
        async with self._busy[proxy]:
            with proxy.silence():
                await asyncio.sleep(dice.uniform(1, 2 * LEASE_SECONDS))

    async def _on_queue(self, dice, act):
        name = self._deployment.queue(dice.choice(QUEUES))
        async with self._deployment.channel() as channel:
            raw = await channel.get_underlay_channel()
            # It may be gone already, or electing its leader after a restart.
            with suppress(Exception):
                await asyncio.wait_for(act(raw, name), 10)


KINDS = [name for name in vars(Faults) if not name.startswith("_")]
SLOW = ("kill_broker", "restart_broker", "block_broker", "cancel_and_retry")


def schedule(dice, count):
    """Every kind once, and then any, with the quick ones and those of services more often."""
    weights = [1 if kind in SLOW else 8 if "service" in kind else 3 for kind in KINDS]
    kinds = KINDS + dice.choices(KINDS, weights, k=count - len(KINDS))
    dice.shuffle(kinds)
    return [(kind, random.Random(dice.random())) for kind in kinds]


class Receiver(Outside):
    """Now and then it is busy, or takes a document and fails to say so."""

    def __init__(self, dice, records):
        super().__init__()
        self.orders = {f"O{n}-": customers(records // ORDERS, f"O{n}-") for n in range(ORDERS)}
        self.room = 0
        self.unanswered = set()
        self._dice = dice
        self._greetings = 0
        self.on_lookup, self.on_delivery = self._greet, self._misbehave

    async def _greet(self):
        # Never the same twice, so a document that was composed again would show.
        self._greetings += 1
        return web.json_response({"greeting": f"Hello {self._greetings}"})

    async def _misbehave(self, call, request):
        roll = self._dice.random()
        if len(self.accepted) >= self.room:
            return web.Response(status=429, headers={"Retry-After": "3"})
        if roll < 0.005:
            return web.Response(status=503)
        if roll < 0.007:
            self.accept(call)
            self.unanswered.add(call.who)
            if roll < 0.006 and request.transport:
                request.transport.abort()
            return web.Response(status=502)
        return None


async def soak(stage, *, seed, records, faults):
    """Return the figures, having asserted the promises."""
    dice, deployment = random.Random(seed), stage.deployment
    planned = schedule(dice, faults)
    replicas = await deployment.serve(*SERVICES, "send")
    async with (
        Receiver(random.Random(seed), records).serving() as forgiving,
        Receiver(random.Random(seed + 1), records).serving() as strict,
    ):
        common = (
            f'concurrency = {CONCURRENCY}\nretry = {{ attempts = 30, first = "200ms", max = "3s" }}'
        )
        jobs = (
            forgiving.job(name="a", deliver=f"{common}\nidempotent = true"),
            strict.job(name="b", deliver=common),
        )
        runs = [await deployment.start(job + NEVER_PAUSING) for job in jobs]
        injector = Faults(stage, replicas, dict(zip(runs, (True, False), strict=True)))
        async with asyncio.TaskGroup() as group:
            # The receivers keep room for the last records back until every fault has been lifted.
            forgiving.room = strict.room = records * 0.9
            for number, (kind, own_dice) in enumerate(planned):
                mark = 2 * records * 0.85 * number / faults
                await until(
                    lambda mark=mark: len(forgiving.accepted) + len(strict.accepted) >= mark,
                    300,
                    f"progress before fault {number}, {kind}",
                )
                group.create_task(getattr(injector, kind)(own_dice))
                await asyncio.sleep(dice.uniform(0.1, 0.5))
        forgiving.room = strict.room = float("inf")
        summaries = [await deployment.ended(run_id, 600) for run_id in runs]
        ledger = await deployment.ledger(runs[1])

    _judge_forgiving(forgiving, summaries[0])
    _judge_strict(strict, summaries[1], ledger, planned)
    await deployment.has(0, "instances WHERE ended_at IS NULL")
    assert await deployment.count("windows WHERE in_flight <> 0") == 0
    assert all(replica.alive for replica in replicas)
    return {
        "seed": seed,
        "faults": dict(Counter(kind for kind, _ in planned)),
        "commit answers lost": stage.store.lost_answers,
        "restarts of a crippled broker": injector.crippled_brokers,
        "deduplicating": {"sent": summaries[0].sent, "repeats": len(forgiving.accepted) - records},
        "not deduplicating": {
            "sent": summaries[1].sent,
            "unknown": summaries[1].unknown,
            "unknown and received": len(strict.accepted) - summaries[1].sent,
            "left unanswered by the receiver": len(strict.unanswered),
        },
    }


def _judge_forgiving(receiver, summary):
    assert set(receiver.received) == set(receiver.everyone_once), "somebody was lost"
    assert len(set(receiver.accepted)) == summary.total, "a record came under two keys or bodies"
    assert len({call.key for call in receiver.accepted}) == summary.total
    # A cancelled record that was only ever turned away is retried under a new key.
    assert len(set(receiver.calls)) == len({call.key for call in receiver.calls})
    assert (summary.state, summary.sent) == ("completed", receiver.everyone_once.total())


def _judge_strict(receiver, summary, ledger, planned):
    received = receiver.received
    assert [who for who, times in received.items() if times > 1] == [], "somebody got two"
    assert set(ledger) == set(receiver.everyone_once)
    assert summary.sent + summary.unknown == summary.total
    assert [who for who, row in ledger.items() if row.state == "sent" and who not in received] == []
    assert {ledger[who].state for who in receiver.unanswered} <= {"unknown"}
    # A replica that dies or loses its lease leaves one unknown a slot at most. TERM leaves none.
    harmful = sum(
        1 if kind in ("kill_service", "freeze_service") else 2 if "store" in kind else 0
        for kind, _ in planned
    )
    assert summary.unknown - len(receiver.unanswered) <= harmful * CONCURRENCY
