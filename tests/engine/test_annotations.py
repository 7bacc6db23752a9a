"""How recorded values get their types, in a module that imports some for its type checker alone."""

from __future__ import annotations

from datetime import date
from functools import cache, partial
from typing import TYPE_CHECKING
from unittest.mock import AsyncMock, Mock, create_autospec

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


class Quoter:
    async def __call__(self) -> Offer:
        return Offer(1)


def quote() -> Offer:
    return Offer(1)


async def test_any_callable_is_a_step_and_one_with_no_annotation_gives_plain_json(fanfold_client):
    app, seen = App("typed"), []
    annotated = [Quoter(), partial(Quoter()), Quoter().__call__, cache(quote)]
    plain = [
        lambda: Offer(1),
        partial(Offer, 1),
        AsyncMock(return_value=Offer(1)),
        AsyncMock(Quoter.__call__, return_value=Offer(1)),
        Mock(return_value=Offer(1)),
        create_autospec(quote, return_value=Offer(1)),
    ]

    @app.workflow
    async def quotes(ctx: Context) -> None:
        for number, function in enumerate([*annotated, *plain]):
            seen.append(await ctx.step(str(number), function))
        seen.append(ctx.remember("day", date.fromisoformat, "2026-03-01"))

    async with fanfold_client(app) as client:
        await client.result(quotes, await client.start(quotes))

    assert seen == [Offer(1)] * len(annotated) + [{"cents": 1}] * len(plain) + ["2026-03-01"]
