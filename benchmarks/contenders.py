"""Each way of doing the work, started and ready. `work()` does it once, and `pids` are its own."""

import asyncio
import json
import os
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from secrets import token_hex

import aio_pika

from benchmarks import work

CORES = len(os.sched_getaffinity(0))


@dataclass
class Contender:
    work: object
    pids: dict[str, list[int]]
    deployment: object = None


@asynccontextmanager
async def fanfold(bench, send_replicas=1, job=work.job):
    async with bench.deployment() as deployment, deployment.channel() as channel:
        services = ["management", "processing", *["send"] * send_replicas]
        pids = {service: [] for service in services}
        for replica in await deployment.serve(*services):
            pids[replica.service].append(replica.process.pid)
        name = await deployment.apply(job(bench.receiver))
        exchange, answers = await channel.get_exchange(deployment.namespace), asyncio.Queue()
        queue = await channel.declare_queue(exclusive=True)
        await queue.consume(answers.put, no_ack=True)

        async def run():
            named = {"type": "run.start", "message_id": token_hex(8), "reply_to": queue.name}
            start = aio_pika.Message(json.dumps({"job": name}).encode(), **named)
            await exchange.publish(start, "management")
            summary = json.loads((await answers.get()).body)
            if summary.get("state") != "completed":
                raise SystemExit(f"The run did not complete: {summary}")

        yield Contender(run, pids, deployment)


@asynccontextmanager
async def floor(bench, by_mail=False):
    addresses = [bench.receiver.base, *([bench.receiver.smtp_port] if by_mail else [])]
    async with _process(dict(os.environ), "benchmarks.floor", *addresses) as process:
        await _ready(process)
        yield Contender(lambda: _ask(process), {"floor": [process.pid]})


@asynccontextmanager
async def celery(bench, results):
    async with bench.deployment() as deployment, AsyncExitStack() as stack:
        environment = deployment.environment | {"BENCH_BASE": bench.receiver.base}
        if results:
            environment["BENCH_RESULTS"] = deployment.database_url
        starter = await stack.enter_async_context(_process(environment, "benchmarks.on_celery"))
        await _ready(starter)
        pids = []
        for _ in range(CORES):
            worker = _process(
                environment | {"PYTHONWARNINGS": "ignore"},
                *("celery", "--quiet", "--app=benchmarks.on_celery", "worker"),
                "--pool=solo",
                *(
                    "--without-gossip",
                    "--without-mingle",
                    "--without-heartbeat",
                    "--loglevel=ERROR",
                ),
            )
            pids.append((await stack.enter_async_context(worker)).pid)
        yield Contender(lambda: _ask(starter), {"workers": pids})


@asynccontextmanager
async def dbos(bench):
    async with bench.deployment() as deployment, AsyncExitStack() as stack:
        environment = deployment.environment | {"BENCH_BASE": bench.receiver.base}
        processes = []
        for share in range(CORES):
            starting = _process(environment, "benchmarks.on_dbos", share, CORES)
            processes.append(await stack.enter_async_context(starting))
            await _ready(processes[-1])
        pids = [process.pid for process in processes]
        yield Contender(lambda: asyncio.gather(*map(_ask, processes)), {"workers": pids})


@asynccontextmanager
async def _process(environment, *arguments):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", *map(str, arguments), env=environment, stdin=pipe, stdout=pipe
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            process.terminate()
        await process.wait()


async def _ready(process):
    while (line := await process.stdout.readline()) != b"\n":
        if not line:
            raise SystemExit("A contender's process has ended.")


async def _ask(process):
    process.stdin.write(b"\n")
    await _ready(process)
