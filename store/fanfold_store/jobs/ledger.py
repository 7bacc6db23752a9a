"""A run's ledger: the items of the fan-outs in which its orders collected their customers."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct, json

from fanfold_contracts.engine.states import Outcome
from fanfold_contracts.jobs.ledger import Problem, Record
from fanfold_contracts.jobs.signatures import CUSTOMERS, ORDERS
from fanfold_contracts.jobs.states import RecordState
from fanfold_store.db.transaction import Statement, Transaction, arrays


class Sums(Struct, frozen=True):
    total: int
    completed: int
    failed: int
    skipped: int
    unknown: int
    cancelled: int
    duplicates: int
    already_taken: int

    @property
    def pending(self) -> int:
        settled = self.completed + self.failed + self.skipped + self.unknown + self.cancelled
        return self.total - settled


class SummaryRow(Struct, frozen=True):
    orders: Sums
    records: Sums
    id: str
    job: str
    has_orders: bool
    started_at: datetime
    ended_at: datetime | None
    error: str | None
    failed_order: str | None
    order_error: str | None
    version: int
    paused: bool
    cancelled: bool
    reason: str | None
    waiting: bool
    params: bytes


_SUMS = """
    SELECT ARRAY[
        coalesce(sum(total), 0), coalesce(sum(completed), 0), coalesce(sum(failed), 0),
        coalesce(sum(skipped), 0), coalesce(sum(unknown), 0), coalesce(sum(cancelled), 0),
        coalesce(sum(duplicates), 0), coalesce(sum(already_taken), 0)]
    FROM fanfold.fan_outs WHERE root_id = r.id AND name = """
# One statement, so that the counts are of one moment. A run also ends if its instance fails.
_SUMMARY_ROWS = Statement(f"""
    SELECT ({_SUMS} :orders), ({_SUMS} :customers),
           r.id, r.job, r.has_orders, r.started_at, coalesce(r.ended_at, root.ended_at),
           coalesce(r.error, root.error), failure.key, failure.error,
           r.version, c.paused_at IS NOT NULL, c.cancelled_at IS NOT NULL, c.reason,
           EXISTS (SELECT FROM fanfold.approvals WHERE root_id = r.id AND state = 'waiting')
           AND NOT EXISTS (SELECT FROM fanfold.fan_outs WHERE root_id = r.id AND name = :customers
                           AND state IN ('releasing', 'settling')),
           r.params
    FROM fanfold.runs r
    LEFT JOIN fanfold.controls c ON c.root_id = r.id
    LEFT JOIN fanfold.instances root ON root.id = r.id
    LEFT JOIN LATERAL (
        SELECT i.key, i.error FROM fanfold.fan_outs f, LATERAL (
            SELECT key, error FROM fanfold.items WHERE fan_out_id = f.id AND state = 'failed'
            ORDER BY position LIMIT 1) i
        WHERE f.root_id = r.id AND f.name = :orders AND f.failed > 0) failure ON true
    WHERE r.id = ANY(:ids) ORDER BY r.started_at DESC, r.id DESC
""")
_PROBLEMS = Statement("""
    SELECT count(*), i.state, i.error
    FROM fanfold.fan_outs f, LATERAL (
        SELECT state, error FROM fanfold.items
        WHERE fan_out_id = f.id AND state IN ('failed', 'skipped', 'unknown', 'cancelled')
        OFFSET 0) i
    WHERE f.root_id = :run_id AND f.failed + f.skipped + f.unknown + f.cancelled > 0
      AND NOT (f.name = :orders AND i.state = 'cancelled')
    GROUP BY i.state, i.error
    ORDER BY i.state = 'skipped', count(*) DESC, i.error LIMIT :limit
""")
_ORDERS = Statement("""
    SELECT id, nullif(parent_key, ''), rows_read FROM fanfold.fan_outs
    WHERE root_id = :run_id AND name = :customers AND total > 0
    ORDER BY length(parent_key), parent_key
""")
_RECORDS = Statement("""
    SELECT s.order_key, i.key, i.state, i.attempts, i.error, i.ended_at, i.result, i.instance_id
    FROM unnest(
             CAST(:fan_out_id AS text[]), CAST(:order_key AS text[]),
             CAST(:after AS int[]), CAST(:last AS int[])
         ) WITH ORDINALITY AS s(fan_out_id, order_key, after, last, n),
         LATERAL (SELECT * FROM fanfold.items
                  WHERE fan_out_id = s.fan_out_id AND position > s.after AND position <= s.last
                  OFFSET 0) i
    WHERE CAST(:state AS text) IS NULL OR i.state = :state
    ORDER BY s.n, i.position
""")


class Stretch(Struct, frozen=True):
    """Some positions of one order's records."""

    fan_out_id: str
    order_key: str | None
    after: int
    last: int


def record_state(item_state: str) -> RecordState:
    return RecordState.SENT if item_state == Outcome.COMPLETED else RecordState(item_state)


async def summary_rows(tx: Transaction, run_ids: Sequence[str]) -> list[SummaryRow]:
    rows = await tx.run(_SUMMARY_ROWS, ids=run_ids, orders=ORDERS, customers=CUSTOMERS)
    return [SummaryRow(Sums(*row[0]), Sums(*row[1]), *row[2:]) for row in rows]


async def problems(tx: Transaction, run_id: str, limit: int) -> list[Problem]:
    rows = await tx.run(_PROBLEMS, run_id=run_id, orders=ORDERS, limit=limit)
    return [
        Problem(count=count, state=RecordState(state), reason=reason or "")
        for count, state, reason in rows
    ]


async def orders(tx: Transaction, run_id: str) -> list[Stretch]:
    rows = await tx.run(_ORDERS, run_id=run_id, customers=CUSTOMERS)
    return [Stretch(fan_out_id, key, 0, last) for fan_out_id, key, last in rows]


async def records(
    tx: Transaction, stretches: Sequence[Stretch], state: RecordState | None
) -> list[Record]:
    rows = await tx.run(
        _RECORDS,
        state=Outcome.COMPLETED if state == RecordState.SENT else state,
        **arrays(stretches, *Stretch.__struct_fields__),
    )
    return [
        Record(
            order=order,
            customer=customer,
            state=record_state(found),
            attempts=attempts,
            error=error,
            time=time,
            receiver_id=json.decode(result) if result else None,
            instance=instance,
        )
        for order, customer, found, attempts, error, time, result, instance in rows
    ]
