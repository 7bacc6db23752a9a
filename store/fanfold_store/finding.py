"""Finding one customer's records, and one instance's place in its tree."""

from typing import Any

from msgspec import json

from fanfold_contracts.oversight import Node, Sending, Trace
from fanfold_contracts.signatures import CUSTOMERS
from fanfold_store import events
from fanfold_store.ledger import record_state
from fanfold_store.transaction import Statement, Transaction

MOST_CHILDREN = 20

_HISTORY = Statement("""
    SELECT r.id AS run, r.job, nullif(f.parent_key, '') AS order, i.key AS customer, i.state,
           i.attempts, i.error, i.ended_at AS time, i.result AS receiver_id,
           i.instance_id AS instance
    FROM fanfold.items i,
         LATERAL (SELECT * FROM fanfold.fan_outs WHERE id = i.fan_out_id OFFSET 0) f,
         LATERAL (SELECT * FROM fanfold.runs WHERE id = f.root_id OFFSET 0) r
    WHERE i.key = :key AND i.instance_id IS NOT NULL AND f.name = :customers
      AND coalesce(r.job = CAST(:job AS text), true)
    ORDER BY r.started_at DESC LIMIT :most
""")
_NODE = Statement("""
    SELECT i.id, i.service, i.workflow,
           (SELECT key FROM fanfold.items WHERE fan_out_id = f.id AND position = i.position),
           CASE WHEN i.error IS NOT NULL AND i.ended_at IS NULL THEN 'parked' ELSE i.state END
               AS state,
           i.error, f.parent_id
    FROM fanfold.instances i LEFT JOIN fanfold.fan_outs f ON f.id = i.fan_out_id WHERE i.id = :id
""")
_CHILDREN = Statement("""
    SELECT i.instance_id AS id, coalesce(f.child_service, '') AS service,
           coalesce(f.child_workflow, '') AS workflow, i.key, i.state, i.error
    FROM fanfold.fan_outs f, LATERAL (
        (SELECT *, 1 AS rank FROM fanfold.items WHERE fan_out_id = f.id
            AND state IN ('failed', 'skipped', 'unknown', 'cancelled')
            ORDER BY position LIMIT :most)
        UNION ALL (SELECT *, 2 FROM fanfold.items WHERE fan_out_id = f.id
            AND state = 'pending' ORDER BY position LIMIT :most)
        UNION ALL (SELECT *, 3 FROM fanfold.items WHERE fan_out_id = f.id
            AND position <= :most AND state = 'completed')) i
    WHERE f.root_id = :root_id AND f.parent_id = :id AND i.instance_id IS NOT NULL
    ORDER BY i.rank, i.position LIMIT :most
""")
_CHILDREN_TOTAL = Statement("""
    SELECT coalesce(sum(total), 0) FROM fanfold.fan_outs
    WHERE root_id = :root_id AND parent_id = :id
""")


async def history(tx: Transaction, key: str, job: str | None, most: int) -> list[Sending]:
    rows = await tx.run(_HISTORY, key=key, job=job, most=most, customers=CUSTOMERS)
    return [_sending(dict(row)) for row in rows]


def _sending(fields: dict[str, Any]) -> Sending:
    fields["state"] = record_state(fields["state"])
    fields["receiver_id"] = json.decode(fields["receiver_id"] or b"null")
    return Sending(**fields)


async def trace(tx: Transaction, instance_id: str) -> Trace | None:
    line: list[Node] = []
    wanted = instance_id
    while wanted and (rows := await tx.run(_NODE, id=wanted)):
        fields = dict(rows[0])
        wanted = fields.pop("parent_id")
        line.insert(0, Node(**fields))
    if not line:
        return None
    place = {"root_id": line[0].id, "id": instance_id}
    [(total,)] = await tx.run(_CHILDREN_TOTAL, **place)
    return Trace(
        instance=line[-1],
        ancestors=line[:-1],
        children=[Node(**row) for row in await tx.run(_CHILDREN, most=MOST_CHILDREN, **place)],
        children_total=total,
        timeline=await events.timeline(tx, line[0].id, instance_id),
    )
