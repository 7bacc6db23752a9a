"""A person's actions on a run, each in the transaction that checks it and audits it."""

from collections.abc import Sequence

from fanfold.jobs.starting import keeps_its_receiver, move_to_latest
from fanfold_contracts.errors import NotFound, UsageError
from fanfold_contracts.states import Outcome
from fanfold_store import actions, approvals, controls, pausing, renewal, runs, steering
from fanfold_store.controls import Control
from fanfold_store.transaction import Transaction

RETRYING = "A retry is taking up its records. If that was interrupted, resume the run."


def no_such_run(run_id: str) -> NotFound:
    return NotFound(f"There is no run {run_id!r}; `fanfold runs` lists them.")


async def pause(tx: Transaction, run_id: str, by: str) -> None:
    _, control = await _live(tx, run_id)
    if control.reason == RETRYING:
        raise UsageError(f"A retry is taking up the records of run {run_id}; pause it afterwards.")
    await pausing.pause(tx, control, by, f"Paused by {by}.")


async def resume(tx: Transaction, run_id: str, by: str, latest: bool) -> bool:
    """False if `latest` must wait for open calls to finish."""
    run, control = await _live(tx, run_id)
    if not control.paused:
        if latest:
            raise UsageError(f"Run {run_id} is not paused; pause it first.")
        return True
    detail = ""
    if latest:
        same_receiver = await keeps_its_receiver(tx, run)
        if not await renewal.call_back(tx, run_id, same_receiver=same_receiver):
            return False
        detail = f"version {await move_to_latest(tx, run)}"
        await approvals.supersede(tx, run_id, approved_too=True)
    await actions.add(tx, run_id, by, "resume", detail)
    await steering.resume(tx, run_id)
    return True


async def cancel(tx: Transaction, run_id: str, by: str) -> None:
    run, control = await _held(tx, run_id)
    if not control.cancelled:
        _check_live(run, control)
        await actions.add(tx, run_id, by, "cancel")
        await steering.cancel(tx, run_id, f"Cancelled by {by}.")


async def begin_retry(
    tx: Transaction, run_id: str, by: str, states: Sequence[str], only: str | None, latest: bool
) -> tuple[int, list[str]]:
    """Reopen the run, paused, with its first records. Return how many, and its failed orders."""
    run, _ = await _held(tx, run_id)
    if not run.ended:
        raise UsageError(f"Run {run_id} has not ended; let it finish, or cancel it, first.")
    if run.trimmed:
        raise UsageError(f"Run {run_id} is past its retention.tracking, and cannot be retried.")
    if not await renewal.has_its_orders(tx, run_id):
        raise UsageError(f"Run {run_id} never listed its orders; start a new run.")
    failed_orders = await renewal.failed_orders(tx, run_id)
    if count := await renewal.retry_some(tx, run_id, states, only, failed_orders):
        await controls.change(tx, run_id, RETRYING, paused=True, cancelled=False)
        await runs.reopen(tx, run_id)
        await renewal.reopen_root(tx, run_id)
        # An approval covers only records that have gone out under it.
        unseen = latest or Outcome.CANCELLED in states or bool(failed_orders)
        await approvals.supersede(tx, run_id, approved_too=unseen)
        detail = ", ".join(states) + (f"; only {only}" if only else "")
        if latest:
            detail += f"; version {await move_to_latest(tx, run)}"
        await actions.add(tx, run_id, by, "retry", detail)
    return count, failed_orders


async def go_on_with_retry(
    tx: Transaction, run_id: str, states: Sequence[str], only: str | None, failed: Sequence[str]
) -> int:
    """Take up the next records, or resume the run when there are none left."""
    _, control = await _held(tx, run_id)
    if control.reason != RETRYING:
        return 0
    if not (count := await renewal.retry_some(tx, run_id, states, only, failed)):
        await steering.resume(tx, run_id)
    return count


async def resolve(
    tx: Transaction, run_id: str, by: str, key: str, sent: bool, order: str | None
) -> None:
    await _held(tx, run_id)
    found = await steering.unknowns(tx, run_id, key)
    items = [item for its_order, item in found.items() if order in (None, its_order)]
    if not items:
        raise NotFound(f"Run {run_id} has no unknown record for {key!r}.")
    if len(items) > 1:
        raise UsageError(f"{key!r} is unknown in the orders {', '.join(sorted(found))}; name one.")
    word, outcome = ("sent", Outcome.COMPLETED) if sent else ("failed", Outcome.FAILED)
    await steering.resolve(tx, items[0], outcome, f"Resolved as {word} by {by}.")
    await actions.add(tx, run_id, by, "resolve", f"{key} as {word}")


async def _held(tx: Transaction, run_id: str) -> tuple[runs.Row, Control]:
    run = await runs.lock(tx, run_id)
    control = await steering.take_hold(tx, run_id)
    if run is None or control is None:
        raise no_such_run(run_id)
    return run, control


async def _live(tx: Transaction, run_id: str) -> tuple[runs.Row, Control]:
    run, control = await _held(tx, run_id)
    _check_live(run, control)
    return run, control


def _check_live(run: runs.Row, control: Control) -> None:
    if run.ended or control.cancelled:
        raise UsageError(f"Run {run.id} has {'ended' if run.ended else 'been cancelled'}.")
