"""A run's state and counts, from its ledger."""

from fanfold_contracts.ledger import OrderCounts, Summary
from fanfold_contracts.states import RunState
from fanfold_store.ledger import Balance


def summarise(run: Balance) -> Summary:
    orders, records = run.orders, run.records
    order_counts = OrderCounts(
        total=orders.total,
        pending=orders.pending,
        completed=orders.completed,
        failed=orders.failed,
        skipped=orders.skipped,
        cancelled=orders.cancelled,
    )
    return Summary(
        id=run.id,
        job=run.job,
        state=_state(run),
        total=records.total,
        pending=records.pending,
        sent=records.completed,
        failed=records.failed,
        skipped=records.skipped,
        unknown=records.unknown,
        cancelled=records.cancelled,
        duplicates=orders.duplicates + records.duplicates,
        already_taken=orders.skipped + records.already_taken,
        orders=order_counts if run.has_orders else None,
        error=run.error or _order_error(run),
        reason=run.reason if run.cancelled or run.ended_at is None else None,
        version=run.version,
        started_at=run.started_at,
        ended_at=run.ended_at,
    )


def _state(run: Balance) -> RunState:
    orders, records = run.orders, run.records
    if run.ended_at is None:
        return (
            RunState.PAUSED if run.paused else RunState.WAITING if run.waiting else RunState.RUNNING
        )
    if run.cancelled or (orders.cancelled and not (orders.completed or orders.failed or run.error)):
        return RunState.CANCELLED
    if run.error is not None or (orders.failed and not orders.completed):
        return RunState.FAILED
    if orders.failed or orders.cancelled or records.failed or records.unknown or records.cancelled:
        return RunState.COMPLETED_WITH_FAILURES
    return RunState.COMPLETED


def _order_error(run: Balance) -> str | None:
    if run.order_error and run.failed_order:
        return f"Order {run.failed_order}: {run.order_error}"
    return run.order_error
