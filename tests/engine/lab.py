"""Workflows of a user's own, which report what they do to a file."""

import asyncio
import os
import signal
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from fanfold import App, Context, Failed, Page, Retry, Row, Skipped, Tally, TryAgain

app = App("lab")
QUICK = Retry(attempts=3, first=timedelta(milliseconds=10))


@dataclass
class Quote:
    cents: int


def note(diary, word):
    with Path(diary).open("a") as file:
        print(word, file=file)


def notes(diary):
    return Path(diary).read_text().split() if Path(diary).exists() else []


async def noting(diary: str, word: str) -> Quote:
    note(diary, word)
    return Quote(cents=os.getpid())


async def when_noted(diary: str, word: str) -> None:
    while word not in notes(diary):
        await asyncio.sleep(0.02)


def numbers(count):
    async def pages(_cursor):
        yield Page([Row(str(number), b"%d" % number) for number in range(count)])

    return pages


@app.workflow
async def nap(ctx: Context, diary: str) -> list[int]:
    try:
        before = await ctx.step("before", noting, diary, "before")
        await ctx.sleep("nap", timedelta(days=2))
    finally:
        after = await ctx.step("after", noting, diary, "after")
    return [before.cents, after.cents]


@app.workflow
async def branches(ctx: Context, diary: str) -> None:
    async def slow() -> None:
        note(diary, "slow")
        await when_noted(diary, "go")

    await asyncio.gather(
        ctx.step("slow", slow), ctx.sleep("nap", timedelta(days=1)), ctx.child("c", square, 3)
    )


@app.workflow
async def loop_with_one_name(ctx: Context, diary: str) -> None:
    for _ in range(2):
        await ctx.step("again", noting, diary, "again")


@app.workflow
async def flaky(ctx: Context, diary: str) -> str:
    async def third_time_lucky() -> str:
        note(diary, "try")
        if len(notes(diary)) < 3:
            raise ConnectionError("not yet")
        return "lucky"

    async def never() -> None:
        note(diary, "never")
        raise TryAgain("still busy")

    lucky = await ctx.step("lucky", third_time_lucky, retry=QUICK)
    try:
        await ctx.step("never", never, retry=QUICK)
    except Failed as failure:
        await ctx.sleep("then run again from the top", timedelta(milliseconds=10))
        return f"{lucky}, {failure}"
    return "unreachable"


@app.workflow
async def square(ctx: Context, number: int) -> int:
    if number == 13:
        raise ValueError("unlucky \x00 \ud800")
    if number == 7:
        raise Skipped("a day off")
    return number * number


@app.workflow
async def parent(ctx: Context, number: int) -> int:
    return await ctx.child("square", square, number) + 1


@app.workflow
async def squares(ctx: Context, count: int) -> Tally:
    return await ctx.fan_out("each", await ctx.collect("numbers", numbers(count)), square)


@app.workflow
async def slow_to_unload(ctx: Context, diary: str) -> int:
    """Its child replies while it is still loaded, and it unloads before it would look again."""
    note(diary, "run")
    answer, _ = await asyncio.gather(
        ctx.child("square", square, 5), ctx.step("linger", when_noted, diary, "go")
    )
    return answer


@app.workflow
async def changes_its_mind(ctx: Context, count: int) -> None:
    await ctx.collect("numbers", numbers(count))
    raise Failed("Not today.")


@app.workflow
async def hang(ctx: Context, diary: str) -> None:
    note(diary, "hung")
    try:
        await asyncio.Event().wait()
    finally:
        note(diary, "dropped")


@app.workflow
async def impatient(ctx: Context, diary: str) -> None:
    await ctx.child("hang", hang, diary, deadline=timedelta(hours=1))


@app.workflow
async def maybe_deadly(ctx: Context, number: int, diary: str) -> None:
    async def work() -> None:
        if number == 3:
            note(diary, "crash")
            os.kill(os.getpid(), signal.SIGKILL)
        await asyncio.sleep(0.05)
        note(diary, number)

    await ctx.step("work", work)


@app.workflow
async def with_a_poison(ctx: Context, diary: str) -> Tally:
    found = await ctx.collect("numbers", numbers(10))
    return await ctx.fan_out("each", found, maybe_deadly, shared=diary)


@app.workflow
async def long_step(ctx: Context, _number: int, diary: str) -> None:
    await ctx.step("begin", noting, diary, "begin")
    await ctx.step("long", when_noted, diary, "go")
    await ctx.sleep("timer", timedelta(hours=1))
    await ctx.step("end", noting, diary, "end")


@app.workflow
async def long_steps(ctx: Context, diary: str) -> Tally:
    return await ctx.fan_out("each", await ctx.collect("all", numbers(60)), long_step, shared=diary)


@app.workflow
async def gives_up_early(ctx: Context, _: None) -> str:
    with suppress(Skipped):
        await asyncio.gather(ctx.child("seven", square, 7), ctx.sleep("nap", timedelta(days=30)))
    return "done"


@app.workflow
async def fans_out_twice(ctx: Context, _: None) -> None:
    found = await ctx.collect("numbers", numbers(2))
    await ctx.fan_out("one", found, square)
    await ctx.fan_out("two", found, parent)


@app.workflow
async def tree(ctx: Context, _number: int, depth: int | None) -> None:
    if (depth or 0) < 2:
        found = await ctx.collect("numbers", numbers(3))
        await ctx.fan_out("branches", found, tree, shared=(depth or 0) + 1, in_flight=2)
