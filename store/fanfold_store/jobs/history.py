"""One customer's records, over all runs."""

from typing import Any

from msgspec import json

from fanfold_contracts.jobs.ledger import HistoryRow
from fanfold_contracts.jobs.signatures import CUSTOMERS
from fanfold_store.db.transaction import Statement, Transaction
from fanfold_store.jobs.ledger import record_state

_HISTORY = Statement("""
    SELECT r.id AS run, r.job, nullif(f.parent_key, '') AS order, i.key AS customer, i.state,
           i.attempts, i.error, i.ended_at AS time, i.result AS receiver_id,
           i.instance_id AS instance
    FROM fanfold.items i,
         LATERAL (SELECT * FROM fanfold.fan_outs WHERE id = i.fan_out_id OFFSET 0) f,
         LATERAL (SELECT * FROM fanfold.runs WHERE id = f.root_id OFFSET 0) r
    WHERE i.key = :key AND i.instance_id IS NOT NULL AND f.name = :customers
      AND coalesce(r.job = CAST(:job AS text), true)
    ORDER BY r.started_at DESC LIMIT :limit
""")


async def history(tx: Transaction, key: str, job: str | None, limit: int) -> list[HistoryRow]:
    rows = await tx.run(_HISTORY, key=key, job=job, limit=limit, customers=CUSTOMERS)
    return [_sending(dict(row)) for row in rows]


def _sending(fields: dict[str, Any]) -> HistoryRow:
    fields["state"] = record_state(fields["state"])
    fields["receiver_id"] = json.decode(fields["receiver_id"] or b"null")
    return HistoryRow(**fields)
