"""From Python 3.14 on, an annotation is evaluated when it is read, not where it stands."""

import ast
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from fanfold import App
from fanfold_jobs.calls.parameters import wanted_by
from tests.engine.desk import Offer

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection

    from fanfold import Client, Context

ROOT = Path(__file__).parents[2]
lazy = pytest.mark.skipif(sys.version_info < (3, 14), reason="it takes Python 3.14")


@lazy
async def test_a_name_that_only_a_type_checker_imports_needs_no_quotes(fanfold_client):
    app = App("typed")

    def opening_offer(_: Client) -> Offer:
        return Offer(1)

    async def double(_: AsyncConnection, offer: Offer) -> Offer:
        return Offer(2 * offer.cents)

    app.provide(Offer, opening_offer)

    @app.workflow
    async def raise_offer(ctx: Context, offer: Offer) -> Offer:
        doubled = await ctx.transaction("double", double, offer)
        return Offer(doubled.cents + ctx.resource(Offer).cents)

    async with fanfold_client(app) as client:
        started = await client.start(raise_offer, Offer(2))
        assert await client.result(raise_offer, started) == Offer(5)


@lazy
def test_nor_does_it_in_a_function_that_a_job_names():
    def look_up(customer: Context) -> Client: ...

    assert wanted_by(look_up, ["order", "customer"], (), may_yield=False) == ["customer"]


def test_no_field_hides_the_type_of_a_field():
    """In a class with slots, `date: date` would come to mean the slot."""
    hidden = []
    for folder in ("contracts", "store", "engine", "services", "cli", "examples"):
        for path in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                body = node.body if isinstance(node, ast.ClassDef) else []
                fields = [each for each in body if isinstance(each, ast.AnnAssign)]
                used = {getattr(it, "id", None) for f in fields for it in ast.walk(f.annotation)}
                hidden += [(path.name, f.target.id) for f in fields if f.target.id in used]
    assert hidden == []
