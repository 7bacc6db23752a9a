"""A run's orders, records and pace, read a page at a time however large the run is."""

from msgspec import Struct, json

from fanfold_contracts.engine.states import Outcome
from fanfold_contracts.jobs.ledger import Record
from fanfold_contracts.jobs.overview import OrderState, OrderSummary, Throughput
from fanfold_contracts.jobs.signatures import CUSTOMERS, ORDERS, SEND_DOCUMENT
from fanfold_contracts.jobs.states import RecordState
from fanfold_store.db.transaction import Statement, Transaction


class Place(Struct, frozen=True):
    """Where a record is in its run."""

    fan_out_id: str = ""
    position: int = 0


_IS_RUN = Statement("SELECT FROM fanfold.runs WHERE id = :run_id")
_ORDERS = Statement("""
    SELECT i.position, nullif(i.key, ''), i.state, i.error, i.instance_id,
           EXISTS (SELECT FROM fanfold.approvals
                   WHERE instance_id = i.instance_id AND NOT superseded AND state = 'waiting'
                   OFFSET 0),
           (SELECT ARRAY[
                coalesce(sum(total), 0), coalesce(sum(completed), 0), coalesce(sum(failed), 0),
                coalesce(sum(skipped), 0), coalesce(sum(unknown), 0), coalesce(sum(cancelled), 0)]
            FROM fanfold.fan_outs
            WHERE root_id = :run_id AND name = :customers AND parent_key = i.key
              AND i.instance_id IS NOT NULL)
    FROM fanfold.fan_outs f, LATERAL (
        SELECT position, key, state, error, instance_id FROM fanfold.items
        WHERE fan_out_id = f.id AND position > :after
          AND (CAST(:state AS text) IS NULL OR state = :state)
        ORDER BY position LIMIT :limit) i
    WHERE f.root_id = :run_id AND f.name = :orders
    ORDER BY i.position LIMIT :limit
""")

# The orders from a place on.
_FROM_PLACE = """
    f.root_id = :run_id AND f.name = :customers
    AND f.parent_key >= coalesce(CAST(:order AS text), '')
    AND (CAST(:order AS text) IS NULL OR f.parent_key = :order)
    AND (f.parent_key, f.id) >= (
        coalesce((SELECT parent_key FROM fanfold.fan_outs WHERE id = :fan_out_id), ''), :fan_out_id)
"""
_HOLDERS = Statement(f"""
    SELECT f.id, f.parent_key, n.matching
    FROM fanfold.fan_outs f, LATERAL (
        SELECT CASE CAST(:state AS text)
            WHEN 'completed' THEN f.completed WHEN 'failed' THEN f.failed
            WHEN 'skipped' THEN f.skipped WHEN 'unknown' THEN f.unknown
            WHEN 'cancelled' THEN f.cancelled
            WHEN 'pending'
                THEN f.total - f.completed - f.failed - f.skipped - f.unknown - f.cancelled
            ELSE f.total END AS matching) n
    WHERE {_FROM_PLACE} AND n.matching > 0
    ORDER BY f.parent_key, f.id LIMIT :limit
""")
_COLUMNS = "position, key, state, attempts, error, ended_at, result, instance_id"
_OF_CUSTOMER = Statement(f"""
    SELECT f.id, f.parent_key, i.*
    FROM fanfold.fan_outs f, LATERAL (
        SELECT {_COLUMNS} FROM fanfold.items
        WHERE key = :customer AND fan_out_id = f.id AND instance_id IS NOT NULL OFFSET 0) i
    WHERE {_FROM_PLACE} AND f.id <> :fan_out_id
      AND (CAST(:state AS text) IS NULL OR i.state = :state)
    ORDER BY f.parent_key, f.id LIMIT :limit
""")


def _records_where(condition: str) -> Statement:
    return Statement(f"""
        SELECT f.id, f.parent_key, i.*
        FROM unnest(CAST(:ids AS text[]), CAST(:keys AS text[]))
                 WITH ORDINALITY AS f(id, parent_key, n),
             LATERAL (
                 SELECT {_COLUMNS} FROM fanfold.items
                 WHERE fan_out_id = f.id AND {condition}
                   AND position > CASE WHEN f.id = :fan_out_id THEN :position ELSE 0 END
                 ORDER BY position LIMIT :limit) i
        ORDER BY f.n, i.position LIMIT :limit
    """)


# A generic plan uses a partial index only if the state is spelt out.
_RECORDS = {None: _records_where("true")} | {
    str(state): _records_where(f"state = '{state}'") for state in ("pending", *Outcome)
}

_SPAN = Statement("""
    SELECT min(second), max(second),
           (SELECT fanfold.now() FROM fanfold.runs WHERE id = :run_id AND ended_at IS NULL)
    FROM fanfold.pace WHERE root_id = :run_id AND workflow = :workflow
""")
_PACE = Statement("""
    SELECT CAST(floor(extract(epoch FROM second - :start) / CAST(:seconds AS int)) AS int),
           sum(settled)
    FROM fanfold.pace WHERE root_id = :run_id AND workflow = :workflow GROUP BY 1
""")
_WAITING = Statement("SELECT count(*) FROM fanfold.approvals WHERE state = 'waiting'")


async def is_run(tx: Transaction, run_id: str) -> bool:
    return bool(await tx.run(_IS_RUN, run_id=run_id))


async def orders(
    tx: Transaction, run_id: str, state: OrderState | None, after: int, limit: int
) -> list[tuple[int, OrderSummary]]:
    """With their positions, as the source listed them."""
    rows = await tx.run(
        _ORDERS,
        run_id=run_id,
        state=state,
        after=after,
        limit=limit,
        orders=ORDERS,
        customers=CUSTOMERS,
    )
    found = []
    for position, key, standing, error, instance, awaits_approval, (total, *settled) in rows:
        sent, failed, skipped, unknown, cancelled = settled
        order = OrderSummary(
            key=key,
            state=OrderState(standing),
            error=error,
            instance=instance,
            awaits_approval=awaits_approval,
            total=total,
            pending=total - sum(settled),
            sent=sent,
            failed=failed,
            skipped=skipped,
            unknown=unknown,
            cancelled=cancelled,
        )
        found.append((position, order))
    return found


async def records(
    tx: Transaction,
    run_id: str,
    order: str | None,
    state: RecordState | None,
    customer: str | None,
    after: Place,
    limit: int,
) -> list[tuple[Place, Record]]:
    """By their order's key, and then as the source listed them."""
    wanted = Outcome.COMPLETED if state == RecordState.SENT else state
    scope = {
        "run_id": run_id,
        "customers": CUSTOMERS,
        "order": order,
        "state": wanted,
        "fan_out_id": after.fan_out_id,
    }
    if customer is not None:
        rows = await tx.run(_OF_CUSTOMER, customer=customer, limit=limit, **scope)
    else:
        # The counts say which few orders fill the page. The one that it starts in may add nothing.
        ids, keys, certain = [], [], 0
        for fan_out_id, key, matching in await tx.run(_HOLDERS, limit=limit + 1, **scope):
            if certain < limit:
                ids.append(fan_out_id)
                keys.append(key)
                certain += 0 if fan_out_id == after.fan_out_id else matching
        rows = await tx.run(
            _RECORDS[wanted], ids=ids, keys=keys, position=after.position, limit=limit, **scope
        )
    return [
        (
            Place(row["id"], row["position"]),
            Record(
                order=row["parent_key"] or None,
                customer=row["key"],
                state=RecordState("sent" if row["state"] == Outcome.COMPLETED else row["state"]),
                attempts=row["attempts"],
                error=row["error"],
                time=row["ended_at"],
                receiver_id=json.decode(row["result"]) if row["result"] else None,
                instance=row["instance_id"],
            ),
        )
        for row in rows
    ]


async def throughput(tx: Transaction, run_id: str, points: int) -> Throughput:
    """From the first settlement to the last, or to now while the run is live."""
    scope = {"run_id": run_id, "workflow": SEND_DOCUMENT.name}
    [(start, last, now)] = await tx.run(_SPAN, **scope)
    if start is None:
        return Throughput(start=None, seconds=1, settled=[])
    span = int((max(last, now or last) - start).total_seconds())
    seconds = span // points + 1
    sums = {step: n for step, n in await tx.run(_PACE, start=start, seconds=seconds, **scope)}
    settled = [sums.get(step, 0) for step in range(span // seconds + 1)]
    return Throughput(start=start, seconds=seconds, settled=settled)


async def waiting_approvals(tx: Transaction) -> int:
    [(count,)] = await tx.run(_WAITING)
    return int(count)
