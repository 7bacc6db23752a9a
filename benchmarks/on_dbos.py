"""The work on DBOS: a workflow an order, and a child workflow of two steps a record."""

import asyncio
import os
import sys
from collections import deque

import aiohttp
import uvloop
from dbos import DBOS

from benchmarks import floor
from benchmarks.work import document

BASE, SHARE, SHARES = os.environ["BENCH_BASE"], *map(int, sys.argv[1:])
CHILDREN_OUT = 3
sessions = []


@DBOS.step()
async def load(order):
    return [customer async for customer in floor.customers(sessions[0], BASE, order)]


@DBOS.step()
async def look_up(customer):
    return await floor.get(sessions[0], f"{BASE}/cms/{customer['id']}")


@DBOS.step()
async def deliver(content):
    await floor.post(sessions[0], f"{BASE}/messages", content)


@DBOS.workflow()
async def send(customer):
    await deliver(document(customer, await look_up(customer)))


@DBOS.workflow()
async def process(order):
    out = deque()
    for customer in await load(order):
        out.append(await DBOS.start_workflow_async(send, customer))
        if len(out) >= CHILDREN_OUT:
            await out.popleft().get_result()
    for child in out:
        await child.get_result()


async def send_share():
    orders = await floor.get(sessions[0], f"{BASE}/orders")
    await asyncio.gather(*map(process, orders[SHARE::SHARES]))


async def main():
    url = os.environ["FANFOLD_DATABASE_URL"]
    DBOS(
        config={
            "name": "bench",
            "system_database_url": url,
            "dbos_system_schema": os.environ["FANFOLD_NAMESPACE"] + "_dbos",
            "executor_id": f"process-{SHARE}",
            "sys_db_pool_size": 20,
            "log_level": "ERROR",
        }
    )
    DBOS.launch()
    async with aiohttp.ClientSession() as session:
        sessions.append(session)
        await floor.on_each_line(send_share)


if __name__ == "__main__":
    uvloop.run(main())
