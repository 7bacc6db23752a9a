"""A user's workflows, one for each kind of wait. The stored instances depend on these names."""

import os
from datetime import timedelta

import aiohttp

from fanfold import App, Callback, Context

SLEEP = timedelta(days=7)

app = App("waiters")


async def post(to: str, text: str) -> None:
    url = f"{os.environ['FANFOLD_SECRET_SHOP']}/letters"
    letter, key = {"to": to, "text": text}, {"Idempotency-Key": to}
    async with aiohttp.request("POST", url, json=letter, headers=key, raise_for_status=True):
        pass


async def between_letters(ctx, name, wait):
    await ctx.step("before", post, f"{name} before", "")
    heard = await wait()
    await ctx.step("after", post, f"{name} after", str(heard))
    return str(heard)


@app.workflow
async def sleeper(ctx: Context, name: str) -> str:
    return await between_letters(ctx, name, lambda: ctx.sleep("night", SLEEP))


@app.workflow
async def receiver(ctx: Context, name: str) -> str:
    async def both():
        return await ctx.receive("word", str) + await ctx.receive("early", str)

    return await between_letters(ctx, name, both)


@app.workflow
async def caller(ctx: Context, name: str) -> str:
    async def order(callback: Callback) -> None:
        await post(f"{name} order", callback.token)

    return await between_letters(ctx, name, lambda: ctx.callback("print", order, result=str))


@app.workflow
async def parent(ctx: Context, name: str) -> str:
    return await between_letters(ctx, name, lambda: ctx.child("child", sleeper, "child"))


@app.workflow
async def speaker(ctx: Context, name: str) -> str:
    async def converse():
        dialog = ctx.dialog("talk", listener)
        await dialog.send("first", "one ")
        echo = await dialog.receive("echo", str)
        await ctx.sleep("pause", SLEEP)
        await dialog.send("second", echo + "two")
        return await dialog.receive("answer", str)

    return await between_letters(ctx, name, converse)


@app.workflow
async def listener(ctx: Context, first: str) -> str:
    await ctx.conversation.send("echo", first)
    return await between_letters(ctx, "listener", lambda: ctx.conversation.receive("second", str))
