"""One instance a run: find the orders that are due, and have each processed."""

import asyncio
from collections.abc import AsyncIterator
from datetime import timedelta
from functools import partial

from msgspec.structs import asdict

from fanfold import Cancelled, Client, Context, Failed, Page, Row
from fanfold_contracts.jobs.ledger import Started, Summary
from fanfold_contracts.jobs.messages import RUN_START, RunRequest
from fanfold_contracts.jobs.signatures import EXISTING_RUN, MANAGE_RUN, ORDERS, PROCESS_ORDER, Run
from fanfold_jobs import Asker, Catalog, Runs, Variables, job_service

# All at once: an order that waits for a person costs only its row, and must hold up no other.
ORDERS_IN_FLIGHT = 1_000_000
EXISTING_RUN_POLL = timedelta(seconds=5)

app = job_service("management", prefetch=10)
app.provide(Asker)
app.provide(Runs)


@app.starter(RUN_START)
async def start_run(client: Client, request: RunRequest, message_id: str) -> str:
    runs = Runs(client)
    start = await runs.start_or_find(request.job, message_id, request.params, by="a message")
    # With the same params it may be the same message, delivered twice, and gets the same answer.
    return await client.start(existing_run, start.run_id) if start.params_differ else start.run_id


@app.implements(EXISTING_RUN)
async def existing_run(ctx: Context, run_id: str) -> Started:
    """The answer to a message whose key belongs to a run with other params, once that run ends."""
    summary = await ctx.step("summary", ctx.resource(Runs).summary, run_id)
    if not summary.state.ended:
        await ctx.sleep("wait", EXISTING_RUN_POLL)
        ctx.restart(run_id)
    return Started(**asdict(summary), existed=True)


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
