"""Workflows in a module that imports some names for its type checker alone."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fanfold import App
from tests.engine.desk import Offer

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection

    from fanfold import Context


async def double(_: AsyncConnection, offer: Offer) -> Offer:
    return Offer(2 * offer.cents)


async def test_only_the_annotations_of_recorded_values_must_resolve(fanfold_client):
    app = App("typed")

    @app.workflow
    async def raise_offer(ctx: Context, offer: Offer) -> Offer:
        return Offer((await ctx.transaction("double", double, offer)).cents + 1)

    async with fanfold_client(app) as client:
        assert await client.result(raise_offer, await client.start(raise_offer, Offer(2))) == Offer(
            5
        )
