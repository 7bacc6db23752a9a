"""Workflows that wait, converse and transact, for tests that host them in their own process."""

import asyncio
import threading
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import text

from fanfold import (
    App,
    Callback,
    Cancelled,
    Client,
    Context,
    DialogEnded,
    Failed,
    Retry,
    TimedOut,
)

app = App("desk")
DAY = timedelta(days=1)
QUICK = Retry(attempts=3, first=timedelta(milliseconds=10))


class World:
    """What the workflows have done outside the store."""

    def __init__(self):
        self.done = []
        self.callbacks = []
        self.go = asyncio.Event()

    async def do(self, what: str) -> None:
        self.done.append(what)

    async def hand_out(self, callback: Callback) -> None:
        self.callbacks.append(callback)


app.provide(World)


@dataclass
class Offer:
    cents: int


@app.workflow
async def haggle(ctx: Context, rounds: int) -> list[int | None]:
    offers = []
    for number in range(rounds):
        try:
            offer = await ctx.receive(f"offer {number}", Offer, topic="offer", timeout=DAY)
        except TimedOut:
            offers.append(None)
        else:
            offers.append(offer.cents)
    return offers


@app.workflow
async def crossroads(ctx: Context, _: None) -> list[object]:
    way, value = await ctx.pick(
        "way",
        ctx.receive("left", str),
        ctx.receive("right", str),
        ctx.approval("boss", "Straight on?"),
        ctx.callback("oracle", ctx.resource(World).hand_out),
        ctx.sleep("dusk", DAY),
    )
    later = await ctx.receive("later", str, topic="right")
    return [way, value, later]


@app.workflow
async def busy_listener(ctx: Context, _: None) -> str:
    world = ctx.resource(World)

    async def listen() -> str:
        word = await ctx.receive("word", str, timeout=DAY)
        world.go.set()
        return word

    _, word = await ctx.all(ctx.step("work", world.go.wait), listen())
    return word


@app.workflow
async def nested(ctx: Context, depth: int) -> None:
    async def branch(level: int) -> None:
        # The loop is kept from its timers, as a busy one is.
        threading.Event().wait(0.003)
        if level:
            await ctx.all(branch(level - 1))
        else:
            await ctx.step("deep", ctx.resource(World).do, "deep")

    await ctx.all(ctx.sleep("nap", DAY), branch(depth))


@app.workflow
async def render(ctx: Context, _: None) -> int:
    world = ctx.resource(World)
    return (await ctx.callback("render", world.hand_out, result=Offer, timeout=DAY)).cents


@app.workflow
async def ask(ctx: Context, on_timeout: str) -> list[object]:
    decision = await ctx.approval("boss", "May I?", timeout=DAY, on_timeout=on_timeout)
    return [decision.approved, decision.by, decision.note]


@app.workflow
async def adder(ctx: Context, first: int) -> int:
    total, turn = first, 0
    while True:
        await ctx.conversation.send(f"total {turn}", total)
        try:
            total += await ctx.conversation.receive(f"number {turn}", int)
        except DialogEnded as ended:
            await ctx.step("ended", ctx.resource(World).do, f"{total} {ended.error}")
            return -total
        if total == 13:
            raise Failed("Unlucky.")
        turn += 1


@app.workflow
async def sums(ctx: Context, rows: list[list[int]]) -> list[list[object]]:
    async def converse(number: int, row: list[int]) -> list[object]:
        dialog, heard = ctx.dialog(f"adder {number}", adder), []
        for turn, each in enumerate(row):
            await dialog.send(f"say {number}.{turn}", each)
        await dialog.end()
        while True:
            try:
                heard.append(await dialog.receive(f"hear {number}.{len(heard)}", int))
            except DialogEnded as ended:
                return [*heard, ended.error]

    return list(await ctx.all(*(converse(number, row) for number, row in enumerate(rows))))


@app.workflow
async def hangs_up(ctx: Context, _: None) -> None:
    await ctx.dialog("adder", adder).send("one", 1)
    raise Failed("Wrong number.")


@app.workflow
async def rings(ctx: Context, queue: str) -> list[int]:
    dialog = ctx.dialog("plain", queue)
    await dialog.send("question", {"what": "numbers"})
    return [await dialog.receive(f"answer {number}", int) for number in range(2)]


@app.workflow
async def counter(ctx: Context, count: int) -> int:
    await ctx.sleep("tick", timedelta(0))
    count += await ctx.child("one", one)
    if await ctx.receive("more", bool):
        ctx.restart(count)
    return count


@app.workflow
async def one(ctx: Context) -> int:
    await ctx.step("one", ctx.resource(World).do, "one")
    return 1


@app.workflow
async def trip(ctx: Context, _: None) -> None:
    world = ctx.resource(World)
    await ctx.step("book", world.do, "book")
    try:
        await ctx.sleep("until then", DAY)
        await ctx.step("go", world.do, "go")
    except Cancelled:
        await ctx.step("unbook", world.do, "unbook", stoppable=False)
        await ctx.sleep("cool off", DAY, stoppable=False)
        await ctx.step("apologise", world.do, "apologise", stoppable=False)
        raise


@app.workflow
async def blocks(ctx: Context, _: None) -> Offer:
    meeting = threading.Barrier(20, timeout=30)

    def meet() -> Offer:
        return Offer(meeting.wait())

    offers = await ctx.all(*(ctx.step(f"meet {number}", meet) for number in range(20)))
    return Offer(sum(offer.cents for offer in offers))


@app.workflow
async def book(ctx: Context, how: str) -> int:
    client, world = ctx.resource(Client), ctx.resource(World)
    table, dialog = f"{client.settings.namespace}.books", ctx.dialog("adder", adder)

    async def write(connection) -> Offer:
        world.done.append("attempt")
        await connection.execute(text(f"INSERT INTO {table} VALUES (:how)"), {"how": how})
        await dialog.send("seven", 7)
        await client.within(connection).start(one, key=how)
        if how == "refuse":
            raise Failed("No.")
        if how == "flaky" and world.done.count("attempt") < 3:
            await connection.execute(text("SELECT 1 / 0 WHERE 'secret' <> ''"))
        if how == "cut" and world.done.count("attempt") < 5:
            await connection.execute(text("SELECT pg_terminate_backend(pg_backend_pid())"))
        if how == "slow":
            await connection.execute(text("SELECT pg_sleep(30)"))
        if how in ("commit", "rollback"):
            await getattr(connection, how)()
        if how == "nest":
            await ctx.sleep("nap", DAY)
        if how == "hold":
            await world.go.wait()
        return Offer(5)

    timeout = timedelta(seconds=0.2 if how == "slow" else 30)
    offer = await ctx.transaction("write", write, retry=QUICK, timeout=timeout)
    await ctx.sleep("then run again from the top", timedelta(milliseconds=50))
    return offer.cents + await dialog.receive("total", int)
