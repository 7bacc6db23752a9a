"""What waiting instances cost a replica, and how fast one of them wakes.

From the repository's root: .venv/bin/python -m benchmarks.waiting [INSTANCES] [--samples N]
"""

import argparse
import asyncio
import json
import random
import statistics
from time import monotonic, time

import aio_pika
import psutil

from benchmarks.bench import bench
from fanfold import App, Client, Context
from tests.harness.deployment import Deployment
from tests.harness.waiting import until

app = App("waiting")
QUEUES = ("waiting", "waiting.replies")
STARTS_AT_ONCE = 100
IDLE_SECONDS = 5


@app.workflow
async def sleeper(ctx: Context, _: None) -> float:
    sent_at = await ctx.receive("bell", float)
    return ctx.remember("delay", lambda: time() - sent_at)


@app.starter("sleep")
async def start_sleeper(client: Client, instance_id: str, _message_id: str) -> str:
    return await client.start(sleeper, id=instance_id)


class Crowd:
    def __init__(self, deployment: Deployment, exchange: aio_pika.abc.AbstractExchange) -> None:
        self.deployment, self.client, self.exchange = deployment, deployment.client, exchange
        self.started = 0
        self.asleep: list[str] = []

    async def grow_to(self, size: int) -> None:
        """Every other one is started by a message, and the rest by `Client.start`."""
        ids = [f"sleeper-{self.started + n}" for n in range(size - len(self.asleep))]
        self.started += len(ids)
        self.asleep += ids
        for first in range(0, len(ids), STARTS_AT_ONCE):
            some = ids[first : first + STARTS_AT_ONCE]
            await asyncio.gather(
                *(self.client.start(sleeper, id=each) for each in some[::2]),
                *(self.publish(each, type="sleep", message_id=each) for each in some[1::2]),
            )
        resting = "instances WHERE state = 'waiting' AND wake_at IS NULL"
        deadline = monotonic() + 60 + size / 50
        while await self.deployment.count(resting) < size:
            assert monotonic() < deadline, "the instances did not all come to wait"
            await asyncio.sleep(0.05 if size == 1 else 1)

    async def publish(self, body: object, **properties: str) -> None:
        message = aio_pika.Message(json.dumps(body).encode(), **properties)
        await self.exchange.publish(message, app.name)

    async def wake_one(self, by_broker: bool) -> float:
        """Seconds from just before the send until the workflow has the message."""
        instance_id = self.asleep.pop(random.randrange(len(self.asleep)))
        # A replica looks for what clients have written twice a second, so no phase is favoured.
        await asyncio.sleep(random.uniform(0, 0.5))
        if by_broker:
            bell = {"topic": "bell", "body": time()}
            await self.publish(bell, type="fanfold.message", correlation_id=instance_id)
        else:
            await self.client.send(instance_id, "bell", time())
        return await self.client.result(sleeper, instance_id)

    async def wakes(self, samples: int, alone: bool) -> str:
        figures = []
        for way, by_broker in (("Client.send", False), ("a broker message", True)):
            delays = []
            for _ in range(samples):
                if alone:
                    await self.grow_to(1)
                delays.append(1000 * await self.wake_one(by_broker))
            p95 = statistics.quantiles(delays, n=20, method="inclusive")[-1]
            figures.append(f"by {way} median {statistics.median(delays):.0f} ms, p95 {p95:.0f} ms")
        return "; ".join(figures)


async def at_rest(process: psutil.Process) -> str:
    process.cpu_percent()
    await asyncio.sleep(IDLE_SECONDS)
    return f"RSS {process.memory_info().rss / 2**20:.1f} MiB, CPU {process.cpu_percent():.1f}%"


async def measure(deployment: Deployment, size: int, samples: int) -> None:
    async def ready() -> int:
        return sum([await deployment.depth(queue) for queue in QUEUES])

    async def consumers_gone() -> bool:
        queues = [await channel.declare_queue(deployment.queue(it), passive=True) for it in QUEUES]
        return not any(queue.declaration_result.consumer_count for queue in queues)

    [replica] = await deployment.serve("benchmarks.waiting")
    process = psutil.Process(replica.process.pid)
    async with deployment.channel() as channel:
        crowd = Crowd(deployment, await channel.get_exchange(deployment.namespace))
        print(f"Waking one that is alone: {await crowd.wakes(samples, alone=True)}")
        print(f"Replica with none waiting: {await at_rest(process)}")
        # The first half shows what it takes to run many at once, and the second what waiting adds.
        for count in (size // 2, size):
            began = monotonic()
            await crowd.grow_to(count)
            took = f"{monotonic() - began:.0f} s to start"
            print(f"Replica with {count:,} waiting: {await at_rest(process)} ({took})")
        print(f"Waking one of {size:,}: {await crowd.wakes(samples, alone=False)}")

        # AMQP counts only ready messages. Those that a consumer held become ready when it dies.
        queued = await ready()
        await replica.kill()
        await until(consumers_gone)
        print(f"Broker: {queued} ready, {await ready() - queued} unacked")


async def main(size: int, samples: int) -> None:
    async with bench() as ready, ready.deployment() as deployment:
        await measure(deployment, size, samples)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("instances", nargs="?", type=int, default=100_000)
    parser.add_argument("--samples", type=int, default=100, help="wakes of each kind (default 100)")
    given = parser.parse_args()
    if not 2 <= given.samples <= given.instances // 2:
        parser.error("--samples must be from 2 to half the instances")
    asyncio.run(main(given.instances, given.samples))
