"""The hub: one instance for each conversation in which a system sends its customers' changes."""

from dataclasses import dataclass
from typing import Literal, get_args

import master
from master import Change, Customer
from msgspec import Struct, ValidationError, convert
from sqlalchemy.ext.asyncio import AsyncConnection

from fanfold import App, Client, Context, Dialog, DialogEnded

app = App("hub")

System = Literal["crm", "shop", "billing"]
# An instance replays its journal whenever it wakes, so a long conversation starts a new one.
CHANGES_PER_JOURNAL = 20


class Hello(Struct):
    system: System


class Doubt(Struct, tag=True):
    lookalike: Customer


class Applied(Struct, tag=True):
    customer: Customer


@app.workflow
async def changes(ctx: Context, hello: Hello) -> None:
    namespace = ctx.resource(Client).settings.namespace
    others = {
        system: ctx.dialog(system, f"{namespace}.systems.{system}")
        for system in get_args(System)
        if system != hello.system
    }
    hub = Hub(ctx, hello.system, others)
    for turn in range(CHANGES_PER_JOURNAL):
        try:
            change = convert(await ctx.conversation.receive(f"change {turn}"), Change)
        except DialogEnded:
            return
        except ValidationError as problem:
            await ctx.conversation.send(f"receipt {turn}", {"refused": str(problem)})
        else:
            customer = await hub.apply(turn, change)
            receipt = {"customer": customer, "behind": await hub.synchronised(turn)}
            await ctx.conversation.send(f"receipt {turn}", receipt)
    ctx.restart(hello)


@dataclass
class Hub:
    ctx: Context
    system: System
    others: dict[str, Dialog]

    async def apply(self, turn: int, change: Change) -> Customer:
        outcome = await self.ctx.transaction(f"match {turn}", self._save_unless_in_doubt, change)
        if isinstance(outcome, Doubt):
            like = outcome.lookalike
            decision = await self.ctx.approval(
                f"duplicate {turn}",
                f"Is {change.name} <{change.email}> from {self.system}"
                f" the same person as customer {like.id}, {like.name} <{like.email}>?",
            )
            same = like.id if decision.approved else None
            outcome = await self.ctx.transaction(f"save {turn}", self._save_decided, change, same)
        return outcome.customer

    async def synchronised(self, turn: int) -> dict[str, str]:
        """Wait for all the other systems at once. Return why any has not taken the update."""

        async def trouble(system: str) -> str | None:
            try:
                await self.others[system].receive(f"{system} has {turn}")
            except DialogEnded as ended:
                return str(ended)
            return None

        troubles = await self.ctx.all(*map(trouble, self.others))
        return {system: why for system, why in zip(self.others, troubles, strict=True) if why}

    async def _save_unless_in_doubt(self, db: AsyncConnection, change: Change) -> Applied | Doubt:
        customer_id = await master.known_as(db, self.system, change.key)
        if customer_id is None and (like := await master.lookalike(db, change)):
            if like.email.lower() != change.email.lower():
                return Doubt(like)
            customer_id = like.id
        return await self._save(db, change, customer_id)

    async def _save_decided(self, db: AsyncConnection, change: Change, same: int | None) -> Applied:
        # Another conversation of this system may have settled the key while the person thought.
        return await self._save(
            db, change, await master.known_as(db, self.system, change.key) or same
        )

    async def _save(self, db: AsyncConnection, change: Change, customer_id: int | None) -> Applied:
        """The record and the messages that tell of it commit together, or not at all."""
        customer = await master.save(db, self.system, change, customer_id)
        for dialog in self.others.values():
            await dialog.send("update", customer)
        return Applied(customer)
