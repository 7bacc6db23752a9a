"""Services of a user's own, whose workflows go on after a step that must happen once."""

import os

import aiohttp
from msgspec import Raw

from fanfold import App, Context, Failed, OutcomeUnknown, Retry
from fanfold_contracts.jobs.signatures import PROCESS_ORDER, SEND_DOCUMENT, Order, Run
from fanfold_processing import app as stock

send = App("send")
processing = App("processing")
processing._providers, processing._hooks = stock._providers, stock._hooks


async def post(who: str, key: str) -> None:
    url, headers = os.environ["FANFOLD_SECRET_LETTERS"], {"Idempotency-Key": key}
    async with aiohttp.request("POST", url, json={"to": who}, headers=headers) as response:
        if response.status >= 400:
            raise (OutcomeUnknown if response.status == 500 else Failed)(str(response.status))


@send.implements(SEND_DOCUMENT)
async def send_and_stamp(ctx: Context, customer: dict, order: Order) -> None:
    for name in ("letter", "stamp"):
        who = f"{name} {customer['ref']}"
        await ctx.step(name, post, who, ctx.id, once=True, retry=Retry(attempts=1))
        if name == "letter" and customer.get("slow"):
            await ctx.receive("go on")


@processing.implements(PROCESS_ORDER)
async def announce_and_process(ctx: Context, order: Raw, run: Run) -> None:
    await ctx.step("announce", post, f"order {ctx.key}", ctx.id, once=True)
    await stock._workflows[PROCESS_ORDER.name].function(ctx, order, run)
