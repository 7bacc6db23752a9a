"""Retention: an ended run first loses its tracking and its data, and later its ledger."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Concatenate, ParamSpec, TypeVar

from msgspec import Struct

from fanfold import Client
from fanfold.extension import TransactionRunner, transaction_runner
from fanfold_jobs.jobfile.stored import stored_outline
from fanfold_store.cleanup.deletion import ROWS_PER_COMMIT
from fanfold_store.db.transaction import Transaction
from fanfold_store.jobs import retention, versions
from fanfold_store.jobs.spans import Span, in_batches

P = ParamSpec("P")
T = TypeVar("T")

LEASE = timedelta(minutes=1)


class _DueRun(Struct, frozen=True):
    run_id: str
    expired: bool
    """Whether anything is to be deleted yet."""
    ledger_until: datetime | None = None
    """None if the ledger goes too."""


class _RunLocked(Exception):
    """Someone else holds the run's row. It comes due again when the lease ends."""


async def apply_retention(client: Client) -> None:
    run = transaction_runner(client)
    await run(retention.end_abandoned)
    while taken := await run(_take):
        if taken.expired:
            with suppress(_RunLocked):
                await _Sweep(run, taken).run()


async def _take(tx: Transaction) -> _DueRun | None:
    if (run := await retention.take_due(tx)) is None:
        return None
    kept = stored_outline(await versions.definition(tx, run.job, run.version)).retention
    if not run.trimmed:
        expiry = run.ended_at + kept.tracking
        # Orders may still be at work under a management instance that has failed.
        if run.now < expiry or await retention.has_live_work(tx, run.id):
            until = expiry if run.now < expiry else run.now + LEASE
            await retention.postpone(tx, run.id, until, trimmed=False)
            return _DueRun(run.id, expired=False)
    await retention.postpone(tx, run.id, run.now + LEASE, trimmed=True)
    until = run.ended_at + kept.ledger
    return _DueRun(run.id, expired=True, ledger_until=until if run.now < until else None)


class _Sweep:
    """Deletes what one run has outlived, in small commits that each renew the run's lease."""

    def __init__(self, run: TransactionRunner, taken: _DueRun) -> None:
        self._run, self._id, self._until = run, taken.run_id, taken.ledger_until

    async def run(self) -> None:
        if self._until is None:
            while await self._commit(retention.delete_run, self._id):
                pass
            return
        last = None
        while fan_outs := await self._commit(retention.fan_outs, self._id, last):
            whole = [Span(each.id, 0, each.rows_read) for each in fan_outs]
            for spans in in_batches(whole, ROWS_PER_COMMIT):
                await self._commit(retention.clear_items, spans)
            last = fan_outs[-1]
        await self._commit(retention.delete_instances, [self._id])
        while await self._commit(retention.clear_tracking, self._id):
            pass
        await self._commit(retention.postpone, self._id, self._until, trimmed=True)

    async def _commit(
        self,
        work: Callable[Concatenate[Transaction, P], Awaitable[T]],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        async def holding(tx: Transaction) -> T:
            if not await retention.renew_lease(tx, self._id, LEASE):
                raise _RunLocked
            return await work(tx, *args, **kwargs)

        return await self._run(holding)
