"""Settling items that will never be released, so that the ledger adds up without them."""

from collections.abc import Sequence

from msgspec import Struct

from fanfold_contracts.states import Outcome
from fanfold_store import fan_outs, instances, windows
from fanfold_store.checkpoints import Committed
from fanfold_store.instances import Fence
from fanfold_store.transaction import Statement, Transaction

ITEMS_A_COMMIT = 10_000


class Leftovers(Struct, frozen=True):
    parent_id: str
    epoch: int | None
    """None for a parent that has ended."""
    fan_out_id: str | None
    """None for all of the parent's fan-outs."""
    outcome: Outcome
    reason: str


_UNFINISHED = Statement("""
    SELECT parent_id, id FROM fanfold.fan_outs WHERE parent_id = ANY(:ids) AND state <> 'finished'
""")
_SETTLE = Statement("""
    WITH settled AS (
        UPDATE fanfold.items
        SET state = :outcome, error = :reason, ended_at = (SELECT fanfold.now())
        WHERE ctid = ANY(ARRAY(
            SELECT ctid FROM fanfold.items
            WHERE fan_out_id = :id AND state = 'pending'
              AND position > (SELECT released FROM fanfold.fan_outs WHERE id = :id)
            ORDER BY position LIMIT :most))
        RETURNING state)
    UPDATE fanfold.fan_outs f
    SET state = 'settling', unreleased = 0,
        skipped = f.skipped + n.skipped, cancelled = f.cancelled + n.cancelled
    FROM (SELECT count(*) FILTER (WHERE state = 'skipped') AS skipped,
                 count(*) FILTER (WHERE state = 'cancelled') AS cancelled FROM settled) n
    WHERE f.id = :id
    RETURNING n.skipped + n.cancelled
""")


async def settle(tx: Transaction, asked: Sequence[Leftovers]) -> Committed[bool | None]:
    """Answer True while there may be more to settle, and None for a fallen fence.

    Children that are out already still report their own outcome.
    """
    rows = await tx.run(_UNFINISHED, ids=[each.parent_id for each in asked])
    if not rows:
        return Committed([False] * len(asked))
    await windows.lock(tx, [row["id"] for row in rows])
    fences = await instances.lock(tx, {row["parent_id"] for row in rows})
    answers: list[bool | None] = []
    for each in asked:
        ids = [
            fan_out_id
            for parent_id, fan_out_id in rows
            if parent_id == each.parent_id and each.fan_out_id in (None, fan_out_id)
        ]
        if ids and each.epoch is not None and Fence(each.parent_id, each.epoch) not in fences:
            answers.append(None)
            continue
        more = False
        for fan_out_id in ids:
            [(count,)] = await tx.run(
                _SETTLE,
                id=fan_out_id,
                outcome=each.outcome,
                reason=each.reason,
                most=ITEMS_A_COMMIT,
            )
            more |= count == ITEMS_A_COMMIT
        await fan_outs.finish(tx, ids)
        answers.append(more)
    return Committed(answers)
