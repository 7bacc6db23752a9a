"""One instance a run: find the orders that are due, and have each processed."""

from collections.abc import AsyncIterator
from contextlib import nullcontext
from functools import partial

from fanfold import App, Client, Context, Failed, Page, Row
from fanfold.jobs import Catalog, Runs, Variables
from fanfold_contracts.ledger import Summary
from fanfold_contracts.messages import RUN_START, RunRequest
from fanfold_contracts.signatures import MANAGE_RUN, ORDERS, PROCESS_ORDER, Run

# An order that waits costs only its row, so this bounds no more than the processing queue.
ORDERS_IN_FLIGHT = 10_000

app = App("management", prefetch=10)
app.provide(Catalog, Catalog.open)
app.provide(Runs, lambda client: nullcontext(Runs(client)))


@app.starter(RUN_START)
async def start_run(client: Client, request: RunRequest, message_id: str) -> str:
    return await Runs(client).start(request.job, message_id, request.params)


@app.implements(MANAGE_RUN)
async def manage_run(ctx: Context, run: Run) -> Summary:
    plan = await ctx.resource(Catalog).plan(run)
    error = None
    try:
        if plan.orders:
            pages = partial(plan.orders.pages, Variables(run))
            orders = await ctx.collect(ORDERS, pages, retry=plan.orders.retry)
        else:
            orders = await ctx.collect(ORDERS, _the_only_order)
        await ctx.fan_out("process", orders, PROCESS_ORDER, shared=run, in_flight=ORDERS_IN_FLIGHT)
    except Failed as failure:
        error = str(failure)
    return await ctx.step("end", ctx.resource(Runs).end, run.id, error, timeout=None)


async def _the_only_order(_cursor: str | None) -> AsyncIterator[Page]:
    yield Page([Row(key="", data=b"null")])
