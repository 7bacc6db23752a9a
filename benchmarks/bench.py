"""Private servers and the receiver, and what one turn of a contender costs on them."""

from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from time import time

import asyncpg
import psutil

from benchmarks.receiver import receiving
from fanfold_cli.local.servers import LocalServers
from tests.harness.deployment import Deployment


@dataclass
class Turn:
    records: int
    seconds: float
    tenths: list[float]
    microseconds: dict[str, float]
    """Of processor time a record, by process."""
    wal_bytes: float

    @property
    def rate(self):
        return self.records / self.seconds

    @property
    def steady_rate(self):
        """Without the first tenth and the last."""
        return 0.8 * self.records / (self.tenths[9] - self.tenths[1])

    @property
    def rates_by_tenth(self):
        return [self.records / 10 / (end - start) for start, end in pairwise(self.tenths)]


class Bench:
    def __init__(self, folder, servers, receiver, database):
        self.folder, self.servers = folder, servers
        self.receiver, self.database = receiver, database
        self.pids = {
            "PostgreSQL": _listener(servers.postgres.port),
            "RabbitMQ": _listener(servers.rabbitmq.port),
            "receiver": receiver.pid,
        }

    def deployment(self):
        deployment = Deployment(self.servers.postgres.url, self.servers.rabbitmq.url, self.folder)
        deployment.shows_logs = False
        return deployment.open()

    async def turn(self, contender, shape):
        """From the start until the contender says that it is done and every record has come."""
        await self.receiver.expect(shape)
        pids = contender.pids | {name: [pid] for name, pid in self.pids.items()}
        wal = await self.database.fetchval("SELECT pg_current_wal_insert_lsn()")
        before, began = processor_seconds(pids), time()
        await contender.work()
        tenths = await self.receiver.tenths()
        seconds, after = time() - began, processor_seconds(pids)
        wal = await self.database.fetchval("SELECT pg_current_wal_insert_lsn()") - wal
        spent = {name: 1e6 * (after[name] - before[name]) / shape.records for name in pids}
        return Turn(shape.records, seconds, tenths, spent, wal / shape.records)


@asynccontextmanager
async def bench(postgres_settings=()):
    with TemporaryDirectory(prefix="fanfold-bench-") as name:
        servers = LocalServers(Path(name) / "servers")
        servers.postgres.config += postgres_settings
        async with servers.in_use(), receiving() as receiver:
            database = await asyncpg.connect(servers.postgres.url)
            try:
                yield Bench(Path(name), servers, receiver, database)
            finally:
                await database.close()


def processor_seconds(pids):
    """For each named list of processes, with their children, living or not."""
    totals = dict.fromkeys(pids, 0.0)
    for name, group in pids.items():
        for parent in map(psutil.Process, group):
            for process in (parent, *parent.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    totals[name] += sum(process.cpu_times()[:4])
    return totals


def peak_megabytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def _listener(port):
    [pid] = {
        each.pid
        for each in psutil.net_connections("tcp")
        if each.status == psutil.CONN_LISTEN and each.laddr.port == port
    }
    return pid
