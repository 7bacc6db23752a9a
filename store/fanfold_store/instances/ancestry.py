"""The instances above a fan-out, up to its root."""

from collections import defaultdict
from collections.abc import Collection

from msgspec import Struct

from fanfold_store.db.transaction import Statement, Transaction


class Ancestor(Struct, frozen=True):
    id: str
    restarts: int
    """How often it had restarted when it made the call."""
    position: int | None


_ABOVE = Statement("""
    WITH RECURSIVE above AS (
        SELECT id, parent_id, parent_restarts, 0 AS height
        FROM fanfold.fan_outs WHERE id = ANY(:ids)
        UNION ALL
        SELECT above.id, f.parent_id, f.parent_restarts, height + 1
        FROM above, LATERAL (
            SELECT parent_id, parent_restarts FROM fanfold.fan_outs
            WHERE id = (SELECT fan_out_id FROM fanfold.instances WHERE id = above.parent_id)
            OFFSET 0) f)
    SELECT id, parent_id, parent_restarts,
           (SELECT position FROM fanfold.instances WHERE id = above.parent_id)
    FROM above ORDER BY height
""")


async def of(tx: Transaction, fan_out_ids: Collection[str]) -> dict[str, list[Ancestor]]:
    """Each list begins with the parent."""
    found = defaultdict(list)
    for fan_out_id, *ancestor in await tx.run(_ABOVE, ids=list(fan_out_ids)):
        found[fan_out_id].append(Ancestor(*ancestor))
    return found
