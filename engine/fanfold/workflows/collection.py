"""Paging a source into the store, and taking its send-once claim."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from typing import Any, TypeVar, cast

from msgspec import Struct

from fanfold.outcomes import Failed, Skipped
from fanfold.workflows.execution import Execution
from fanfold_contracts.engine.ids import derive_id
from fanfold_contracts.engine.pages import FROM_THE_TOP, Page
from fanfold_store.fan_outs import loading, send_once
from fanfold_store.fan_outs.loading import BeginCollect, NextPage
from fanfold_store.fan_outs.send_once import ALREADY_TAKEN, Claim

T = TypeVar("T")

Pages = Callable[[str | None], AsyncIterator[Page]]


class Once(Struct, frozen=True):
    """Take a collection once within `scope`: whole under `key`, or else each item under its own."""

    scope: str
    key: str | None = None


class Collection(Struct, frozen=True):
    """Items in the store, ready for `fan_out`."""

    id: str
    total: int
    duplicates: int


def collection_id(execution: Execution, name: str) -> str:
    return execution.id_of("fan-out", name)


async def collect(
    execution: Execution,
    name: str,
    pages: Pages,
    once: Once | None,
    between_pages: Callable[[bool], Awaitable[None]],
) -> Collection:
    """Go on from the last committed page. Raises `Skipped` if another has the claim."""
    commits, instance = execution.runtime.commits, execution.instance
    fan_out_id = collection_id(execution, name)
    claim = None
    if once:
        claim = Claim(instance.fence, derive_id(once.scope), once.key, instance.root_id, fan_out_id)
    service = execution.runtime.app.name
    beginning = BeginCollect(
        instance.fence, fan_out_id, instance.root_id, instance.key, service, name, claim
    )
    progress = await execution.fenced(commits.run(loading.begin, beginning))
    if progress.taken_by:
        raise Skipped(f"{ALREADY_TAKEN}{progress.taken_by}.")

    if progress.loading:
        cursor = None if progress.cursor is None else progress.cursor.decode()
        if cursor == FROM_THE_TOP:
            cursor = None
            while await execution.fenced(
                commits.store.run_until_committed(loading.discard_some, beginning)
            ):
                pass
        async with aclosing(cast(Any, pages(cursor))) as remaining:
            async for page in remaining:
                asked = NextPage(instance.fence, fan_out_id, progress.pages, page)
                progress = await execution.fenced(commits.run(loading.add_pages, asked))
                if page.cursor is None:
                    break
                await between_pages(page.cursor != FROM_THE_TOP)
            else:
                raise Failed("The source ended without a last page.")

    if claim:
        await _take(execution, claim)
    return Collection(fan_out_id, progress.total, progress.duplicates)


async def _take(execution: Execution, claim: Claim) -> None:
    commits = execution.runtime.commits
    if claim.key is not None:
        if holder := await execution.fenced(commits.run(send_once.take, claim)):
            raise Skipped(f"{ALREADY_TAKEN}{holder}.")
        return
    after = 0
    while after := await execution.fenced(
        commits.store.run_until_committed(send_once.take_items, claim, after)
    ):
        pass
