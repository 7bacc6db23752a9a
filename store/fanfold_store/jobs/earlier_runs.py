"""What a run left out because an earlier run took it, though that run has not sent it.

A record is unsent while it is pending, failed or cancelled, and an order while it has one.
"""

from collections.abc import Sequence

from msgspec import Struct

from fanfold_contracts.jobs.signatures import CUSTOMERS, ORDERS
from fanfold_store.db.transaction import Statement, Transaction
from fanfold_store.fan_outs.send_once import ALREADY_TAKEN


class EarlierRunRow(Struct, frozen=True):
    """An earlier run, and how many orders or customers of the run `run_id` it has not sent."""

    run_id: str
    id: str
    unsent: int
    version: int
    params: bytes
    ended: bool
    paused: bool
    trimmed: bool
    has_failed: bool
    has_cancelled: bool


_UNSENT = "held.total - held.completed - held.skipped - held.unknown"
# Customers were counted when they were skipped (see `send_once`), and the earlier run's counters
# lower that count as it sends them. Orders are few enough to be looked up. A row that was refused
# as it was read has no instance, and no retry can send it. An order is found by a range of keys,
# since for `=` the planner picks an index that makes it read all of the run's orders for each.
_WITH_UNSENT = Statement(f"""
    WITH unsent AS (
        SELECT f.root_id AS run_id, held.root_id, held.failed, held.cancelled,
               least(CAST(counted.value AS int), {_UNSENT}) AS n
        FROM fanfold.fan_outs f,
             jsonb_each_text(f.taken_unsent) counted,
             LATERAL (SELECT * FROM fanfold.fan_outs
                      WHERE id = counted.key COLLATE "C" OFFSET 0) held
        WHERE f.root_id = ANY(:without_orders) AND f.name = :customers AND f.already_taken > 0
        UNION ALL
        SELECT f.root_id, held.root_id, held.failed, held.cancelled, 1
        FROM fanfold.fan_outs f, LATERAL (
            SELECT key, rtrim(replace(error, :reason, ''), '.') AS taken_by FROM fanfold.items
            WHERE fan_out_id = f.id AND state = 'skipped' OFFSET 0) i,
             LATERAL (SELECT * FROM fanfold.fan_outs
                      WHERE root_id = i.taken_by COLLATE "C" AND name = :customers
                        AND parent_key >= i.key
                      ORDER BY parent_key, id LIMIT 1) held
        WHERE f.root_id = ANY(:with_orders) AND f.name = :orders
          AND held.parent_key = i.key AND {_UNSENT} > 0
          AND ({_UNSENT} > held.failed OR EXISTS (
              SELECT FROM fanfold.items
              WHERE fan_out_id = held.id AND state = 'failed' AND instance_id IS NOT NULL
              OFFSET 0)))
    SELECT u.run_id, r.id, u.n, r.version, r.params,
           coalesce(r.ended_at, root.ended_at) IS NOT NULL, c.paused_at IS NOT NULL, r.trimmed,
           u.has_failed, u.has_cancelled
    FROM (SELECT run_id, root_id, sum(n) AS n, bool_or(failed > 0) AS has_failed,
                 bool_or(cancelled > 0) AS has_cancelled
          FROM unsent WHERE n > 0 GROUP BY run_id, root_id) u
    JOIN fanfold.runs r ON r.id = u.root_id
    LEFT JOIN fanfold.instances root ON root.id = r.id
    LEFT JOIN fanfold.controls c ON c.root_id = r.id
    ORDER BY u.n DESC, r.id
""")


async def with_unsent(
    tx: Transaction, with_orders: Sequence[str], without_orders: Sequence[str]
) -> list[EarlierRunRow]:
    """The earlier runs of these runs, the one with the most unsent first."""
    if not (with_orders or without_orders):
        return []
    rows = await tx.run(
        _WITH_UNSENT,
        with_orders=with_orders,
        without_orders=without_orders,
        reason=ALREADY_TAKEN,
        orders=ORDERS,
        customers=CUSTOMERS,
    )
    return [EarlierRunRow(*row) for row in rows]
