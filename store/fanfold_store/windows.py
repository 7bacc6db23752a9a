"""The sliding window: how many children the fan-outs that share it may have out at once."""

from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct

from fanfold_contracts.messages import Outgoing
from fanfold_store import outbox, packs
from fanfold_store.packs import Route
from fanfold_store.transaction import Statement, Transaction, arrays

# Bounds one commit. The replies to what it released make room for the next.
MOST_RELEASED_AT_ONCE = 20_000


class Window(Struct):
    id: str
    size: int
    in_flight: int

    @property
    def room(self) -> int:
        return min(self.size - self.in_flight, MOST_RELEASED_AT_ONCE)


_OPEN = Statement("""
    INSERT INTO fanfold.windows (id, size)
    SELECT * FROM unnest(CAST(:id AS text[]), CAST(:size AS int[])) ORDER BY 1
    ON CONFLICT (id) DO UPDATE SET size = excluded.size
    RETURNING id, size, in_flight
""")
_LOCK = Statement("""
    SELECT f.id, w.id, w.size, w.in_flight
    FROM fanfold.fan_outs f JOIN fanfold.windows w ON w.id = f.window_id
    WHERE f.id = ANY(:fan_out_ids) ORDER BY w.id FOR NO KEY UPDATE OF w
""")
_SAVE = Statement("""
    UPDATE fanfold.windows w SET in_flight = n.in_flight
    FROM unnest(CAST(:id AS text[]), CAST(:in_flight AS int[])) AS n(id, in_flight)
    WHERE w.id = n.id
""")
_NEXT_IN_LINE = Statement("""
    SELECT w.id, f.id, f.unreleased, f.pack
    FROM unnest(CAST(:id AS text[]), CAST(:room AS int[])) AS w(id, room),
         LATERAL (SELECT id, unreleased, pack, opened_at FROM fanfold.fan_outs
                  WHERE window_id = w.id AND state = 'releasing'
                  ORDER BY opened_at LIMIT w.room) f
    ORDER BY f.opened_at
""")
_RELEASE = Statement("""
    UPDATE fanfold.fan_outs f
    SET released = next.positions[r.count], unreleased = f.unreleased - r.count,
        state = CASE WHEN f.unreleased = r.count THEN 'settling' ELSE 'releasing' END,
        check_at = coalesce(f.check_at, statement_timestamp())
    FROM unnest(CAST(:id AS text[]), CAST(:count AS int[])) AS r(id, count),
         LATERAL (SELECT ARRAY(
             SELECT position FROM fanfold.items
             WHERE fan_out_id = r.id AND state = 'pending'
               AND position > (SELECT released FROM fanfold.fan_outs WHERE id = r.id)
             ORDER BY position LIMIT r.count) AS positions OFFSET 0) next
    WHERE f.id = r.id
    RETURNING next.positions, extract(epoch FROM (SELECT fanfold.now()))::float8,
              f.id, f.service, f.child_service, f.child_workflow, f.pack
""")


async def open_and_lock(tx: Transaction, sizes: Mapping[str, int]) -> dict[str, Window]:
    rows = await tx.run(_OPEN, id=list(sizes), size=list(sizes.values()))
    return {row["id"]: Window(*row) for row in rows}


async def lock(tx: Transaction, fan_out_ids: Collection[str]) -> tuple[dict[str, Window], set[str]]:
    """Lock these fan-outs' windows. Return the windows, and the fan-outs that have one."""
    rows = await tx.run(_LOCK, fan_out_ids=list(fan_out_ids))
    return {row[1]: Window(*row[1:]) for row in rows}, {row[0] for row in rows}


async def refill(tx: Transaction, locked: Mapping[str, Window]) -> list[Outgoing]:
    """Release items into the room there is, oldest fan-out first, and save the windows."""
    roomy = [window for window in locked.values() if window.room > 0]
    counts: dict[str, int] = {}
    full: set[str] = set()
    for window_id, fan_out_id, unreleased, pack in await _next_in_line(tx, roomy):
        if window_id not in full:
            window = locked[window_id]
            if count := _share(window, unreleased, pack):
                counts[fan_out_id] = count
                window.in_flight += count
            if count < unreleased:
                full.add(window_id)

    messages: list[Outgoing] = []
    if counts:
        for row in await tx.run(_RELEASE, id=list(counts), count=list(counts.values())):
            messages += packs.starts(tx.namespace, Route(*row[2:]), row[0], row[1])
        await outbox.add(tx, messages)
    if locked:
        await tx.run(_SAVE, **arrays(locked.values(), "id", "in_flight"))
    return messages


async def _next_in_line(
    tx: Transaction, roomy: Sequence[Window]
) -> list[tuple[str, str, int, int]]:
    rows = await tx.run(_NEXT_IN_LINE, **arrays(roomy, "id", "room")) if roomy else []
    return [(row[0], row[1], row[2], row[3]) for row in rows]


def _share(window: Window, unreleased: int, pack: int) -> int:
    """Whole packs keep messages full, but waiting for one may idle a tenth of a window at most."""
    if unreleased <= window.room:
        return unreleased
    step = max(1, min(pack, window.size // 10))
    return window.room - window.room % step
