"""One instance a run: find the orders that are due, and have each processed."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial

from fanfold import App, Cancelled, Client, Context, Failed, Page, Row
from fanfold.jobs import Asker, Catalog, Runs, Variables
from fanfold_contracts.ledger import Summary
from fanfold_contracts.messages import RUN_START, RunRequest
from fanfold_contracts.signatures import MANAGE_RUN, ORDERS, PROCESS_ORDER, Run

# All at once: an order that waits for a person costs only its row, and must hold up no other.
ORDERS_IN_FLIGHT = 1_000_000

app = App("management", prefetch=10)
app.provide(Catalog, Catalog.open)
app.provide(Asker)
app.provide(Runs)


@app.starter(RUN_START)
async def start_run(client: Client, request: RunRequest, message_id: str) -> str:
    return await Runs(client).start(request.job, message_id, request.params, by="a message")


@app.implements(MANAGE_RUN)
async def manage_run(ctx: Context, run: Run) -> Summary:
    plan = await ctx.resource(Catalog).plan(run)
    error = None
    try:
        if source := plan.orders:
            pages = partial(source.pages, Variables(run))
            orders = await ctx.collect(ORDERS, pages, retry=source.retry, rate=source.rate)
        else:
            orders = await ctx.collect(ORDERS, _the_only_order)
        await asyncio.gather(
            ctx.fan_out("process", orders, PROCESS_ORDER, shared=run, in_flight=ORDERS_IN_FLIGHT),
            ctx.resource(Asker).for_run(ctx, plan, run),
        )
    except Failed as failure:
        error = str(failure)
    except Cancelled:
        pass
    end = ctx.resource(Runs).end
    return await ctx.step("end", end, run.id, error, timeout=None, stoppable=False)


async def _the_only_order(_cursor: str | None) -> AsyncIterator[Page]:
    yield Page([Row(key="", data=b"null")])
