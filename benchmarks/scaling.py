"""What an autoscaler would see: the send queue's depth, open calls and CPU, under several loads.

From the repository's root: .venv/bin/python -m benchmarks.scaling
It starts private servers, with RabbitMQ's management plugin, and asks that as KEDA does.
"""

import asyncio
import re
import socket
from collections import Counter
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from time import monotonic

import aiohttp
from prometheus_client.parser import text_string_to_metric_families
from yarl import URL

from fanfold_cli.local.rabbitmq import RabbitMQ
from fanfold_cli.local.servers import LocalServers
from tests.harness.deployment import Deployment
from tests.harness.outside import Outside, customers
from tests.harness.waiting import until

SETTLING_SECONDS, MEASURED_SECONDS = 8, 10
# The receiver's seconds for an answer, the job's rate, and the number of send replicas.
LOADS = [
    (0, None, 1),
    (0.3, None, 1),
    (2, None, 1),
    (2, None, 3),
    (0.3, "100/s", 1),
    (0.3, "100/s", 3),
    (0.02, "400/s", 1),
]


class Managed(RabbitMQ):
    async def _prepare(self, folder, running):
        plan = await super()._prepare(folder, running)
        (self.folder / "enabled_plugins").write_text("[rabbitmq_management].\n")
        return plan


async def totals(session, senders):
    found = Counter()
    for sender in senders:
        [address] = re.findall(r"probes on (\S+)\.", sender.output)
        async with session.get(f"http://{address}/metrics") as response:
            for family in text_string_to_metric_families(await response.text()):
                for sample in family.samples:
                    found[sample.name, sample.labels.get("call")] += sample.value
    return found


async def measure(servers, api, folder, seconds, rate, replicas):
    async def answer(_call, _request):
        await asyncio.sleep(seconds)

    async with (
        Outside().serving() as outside,
        Deployment(servers.postgres.url, servers.rabbitmq.url, folder).open() as deployment,
        aiohttp.ClientSession(raise_for_status=True) as session,
    ):
        deployment.shows_logs = False
        outside.orders["A"], outside.on_delivery = customers(10_000 if seconds else 50_000), answer
        _, _, *senders = await deployment.serve("management", "processing", *["send"] * replicas)
        job = outside.job(orders=False, deliver=f'rate = "{rate}"' if rate else "")
        await deployment.start(job.replace("[lookups.cms]", '[lookups.cms]\ncache = "5m"'))
        await until(lambda: outside.calls)
        await asyncio.sleep(SETTLING_SECONDS)
        depths, before, began = [], await totals(session, senders), monotonic()
        while monotonic() < began + MEASURED_SECONDS:
            async with session.get(f"{api}/api/queues/%2F/{deployment.queue('send')}") as response:
                depths.append((await response.json())["messages"])
            await asyncio.sleep(0.2)
        growth, took = await totals(session, senders) - before, monotonic() - began
    pace = growth["fanfold_records_total", None] / took
    open_calls = growth["fanfold_call_seconds_sum", "deliver"] / took
    cpu = growth["process_cpu_seconds_total", None] / took
    return (
        f"| {seconds:g} s | {rate or 'none'} | {replicas} | {pace:,.0f} "
        f"| {mean(depths):.0f} | {open_calls:.0f} | {cpu:.0%} |"
    )


async def main():
    with TemporaryDirectory() as name, socket.socket() as free:
        folder = Path(name)
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
        free.close()
        servers = LocalServers(folder, broker=False)
        servers.rabbitmq = broker = Managed(folder / "rabbitmq")
        broker.config = [
            "management.tcp.ip = 127.0.0.1",
            f"management.tcp.port = {port}",
            "collect_statistics_interval = 500",
        ]
        async with servers.in_use():
            await broker.start()
            try:
                api = URL(broker.url).with_scheme("http").with_port(port).with_path("")
                print("| Answer | Rate | Replicas | Records a second | Depth | Open calls | CPU |")
                for load in LOADS:
                    print(await measure(servers, api, folder, *load), flush=True)
            finally:
                await broker.stop()


if __name__ == "__main__":
    asyncio.run(main())
