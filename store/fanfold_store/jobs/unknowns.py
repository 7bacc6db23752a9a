"""Settling unknown records as a person says. The caller has locked the root's windows."""

from collections.abc import Sequence

from fanfold_contracts.engine.states import Outcome
from fanfold_store.db.transaction import Statement, Transaction, arrays
from fanfold_store.jobs.retry import FoundRecord

_RESOLVE = Statement("""
    WITH resolved AS (
        UPDATE fanfold.items SET state = :outcome, error = :reason, resumes = false
        WHERE ctid = ANY(ARRAY(
            SELECT i.ctid
            FROM unnest(CAST(:fan_out_id AS text[]), CAST(:position AS int[])) AS n(id, position),
                 LATERAL (SELECT ctid, state FROM fanfold.items
                          WHERE fan_out_id = n.id AND position = n.position OFFSET 0) i
            WHERE i.state = 'unknown'))
        RETURNING fan_out_id, state)
    UPDATE fanfold.fan_outs f
    SET unknown = f.unknown - n.completed - n.failed, completed = f.completed + n.completed,
        failed = f.failed + n.failed
    FROM (SELECT fan_out_id, count(*) FILTER (WHERE state = 'completed') AS completed,
                 count(*) FILTER (WHERE state = 'failed') AS failed
          FROM resolved GROUP BY fan_out_id) n
    WHERE f.id = n.fan_out_id
""")


async def settle(
    tx: Transaction, records: Sequence[FoundRecord], outcome: Outcome, reason: str
) -> None:
    places = arrays(records, "fan_out_id", "position")
    await tx.run(_RESOLVE, outcome=outcome, reason=reason, **places)
