"""The sliding window: how many children the fan-outs that share it may have out at once."""

import math
from collections.abc import Collection, Mapping, Sequence

from asyncpg import Record
from msgspec import Struct, json

from fanfold_contracts.engine.messages import Outgoing
from fanfold_contracts.engine.policies import PauseOn
from fanfold_store.db.transaction import Statement, Transaction, arrays
from fanfold_store.messaging import outbox, packs
from fanfold_store.messaging.packs import PackRoute

# Bounds one commit. The next settlement or heartbeat releases more.
MAX_RELEASED_AT_ONCE = 20_000
SECONDS_OF_WORK = 3


class WindowPolicy(Struct, frozen=True):
    concurrency: int | None = None
    """What one replica can work on at once. With it, the window follows the throughput."""
    rate: float | None = None
    pause_on: PauseOn | None = None


class Window(Struct):
    """A window's row, which its holder changes in memory and `refill` writes back."""

    id: str
    root_id: str
    size: int
    in_flight: int
    asleep: int
    recent: float
    outcomes: int
    failed: int
    unknown: int
    replicas: int
    revision: int
    stopped: bool
    policy: WindowPolicy
    settled_now: int = 0

    @property
    def limit(self) -> int:
        """Enough to keep every replica busy, and a few seconds of work, so the queue is short."""
        if self.policy.concurrency is None:
            return self.size
        busy, recent = 2 * self.policy.concurrency * max(self.replicas, 1), self.recent
        if self.policy.rate:
            allowed = math.ceil(SECONDS_OF_WORK * self.policy.rate)
            busy, recent = min(busy, allowed), min(recent, allowed)
        return min(self.size, busy + int(recent) + min(self.asleep, self.in_flight))

    @property
    def room(self) -> int:
        return 0 if self.stopped else min(self.limit - self.in_flight, MAX_RELEASED_AT_ONCE)

    def count(self, settled: int, failed: int, unknown: int) -> None:
        self.in_flight -= settled
        self.recent += settled
        self.settled_now += settled
        self.outcomes += settled
        self.failed += failed
        self.unknown += unknown

    def cause_to_pause(self) -> str | None:
        if (rules := self.policy.pause_on) is None or self.stopped:
            return None
        for count, most, share, words in (
            (self.failed, rules.failed_count, rules.failed_share, "have failed"),
            (self.unknown, rules.unknown_count, rules.unknown_share, "have an unknown outcome"),
        ):
            by_share = (
                share and self.outcomes >= rules.min_sample and count >= share * self.outcomes
            )
            if by_share or (most and count >= most):
                return f"{count:,} of the last {self.outcomes:,} records {words}."
        return None


_COLUMNS = f"""
    w.id, w.root_id, w.size, w.in_flight, w.asleep,
    w.recent * exp(greatest(-30, least(0, coalesce(
        extract(epoch FROM w.recent_at - clock_timestamp())::float8, 0) / {SECONDS_OF_WORK}))),
    w.outcomes, w.failed, w.unknown,
    (SELECT count(*) FROM fanfold.owners WHERE service = w.child_service),
    c.revision, c.paused_at IS NOT NULL OR c.cancelled_at IS NOT NULL, w.policy
    FROM fanfold.windows w JOIN fanfold.controls c USING (root_id)"""

_OPEN = Statement("""
    INSERT INTO fanfold.windows (id, root_id, child_service, child_workflow, size, policy)
    SELECT * FROM unnest(
        CAST(:window_id AS text[]), CAST(:root_id AS text[]), CAST(:child_service AS text[]),
        CAST(:child_workflow AS text[]), CAST(:in_flight AS int[]), CAST(:policy AS bytea[]))
    ORDER BY 1
    ON CONFLICT (id) DO UPDATE SET size = excluded.size, policy = excluded.policy
""")
_LOCK = Statement("""
    SELECT f.id, w.id FROM fanfold.fan_outs f JOIN fanfold.windows w ON w.id = f.window_id
    WHERE f.id = ANY(:fan_out_ids) ORDER BY w.id FOR NO KEY UPDATE OF w
""")
_LOCK_OF_ROOT = Statement(
    "SELECT id FROM fanfold.windows WHERE root_id = :root_id ORDER BY id FOR NO KEY UPDATE"
)
_READ = Statement(f"SELECT {_COLUMNS} WHERE w.id = ANY(:ids)")
_SAVE = Statement("""
    WITH saved AS (
        UPDATE fanfold.windows w
        SET in_flight = n.in_flight, recent = n.recent, recent_at = clock_timestamp(),
            outcomes = n.outcomes, failed = n.failed, unknown = n.unknown
        FROM unnest(
            CAST(:id AS text[]), CAST(:in_flight AS int[]), CAST(:recent AS float8[]),
            CAST(:outcomes AS int[]), CAST(:failed AS int[]), CAST(:unknown AS int[]),
            CAST(:settled_now AS int[])
        ) AS n(id, in_flight, recent, outcomes, failed, unknown, settled)
        WHERE w.id = n.id RETURNING w.root_id, w.child_workflow, n.settled)
    INSERT INTO fanfold.pace AS p (root_id, workflow, second, settled)
    SELECT root_id, child_workflow, date_trunc('second', (SELECT fanfold.now())), sum(settled)
    FROM saved WHERE settled > 0 GROUP BY 1, 2 ORDER BY 1, 2
    ON CONFLICT (root_id, workflow, second) DO UPDATE SET settled = p.settled + excluded.settled
""")
_COUNT_ASLEEP = Statement("""
    UPDATE fanfold.windows w SET asleep = (
        SELECT count(*) FROM fanfold.fan_outs f, LATERAL (
            SELECT (SELECT wake_at FROM fanfold.instances WHERE id = i.instance_id)
            FROM fanfold.items i
            WHERE fan_out_id = f.id AND state = 'pending' AND position <= f.released OFFSET 0) c
        WHERE f.root_id = w.root_id AND f.window_id = w.id AND f.state IN ('releasing', 'settling')
          AND c.wake_at > (SELECT fanfold.now()))
    WHERE w.id = ANY(:ids)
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
_HAS_UNRELEASED = Statement(
    "SELECT FROM fanfold.fan_outs WHERE window_id = :id AND state = 'releasing' LIMIT 1"
)


async def open_and_lock(tx: Transaction, openings: Collection[Struct]) -> None:
    fields = ("window_id", "root_id", "child_service", "child_workflow", "in_flight", "policy")
    columns = arrays(openings, *fields)
    await tx.run(_OPEN, **columns | {"policy": list(map(json.encode, columns["policy"]))})


async def lock(tx: Transaction, fan_out_ids: Collection[str]) -> dict[str, str]:
    """Lock these fan-outs' windows, and return the window of each that has one."""
    return {row[0]: row[1] for row in await tx.run(_LOCK, fan_out_ids=list(fan_out_ids))}


async def lock_of_root(tx: Transaction, root_id: str) -> list[str]:
    return [row[0] for row in await tx.run(_LOCK_OF_ROOT, root_id=root_id)]


async def read(tx: Transaction, locked: Collection[str]) -> dict[str, Window]:
    rows = await tx.run(_READ, ids=list(locked)) if locked else []
    return {row[0]: _window(row) for row in rows}


async def count_asleep(tx: Transaction, locked: Collection[str]) -> None:
    """Children that wait for a timer are in no queue, so they make room for others."""
    await tx.run(_COUNT_ASLEEP, ids=list(locked))


async def has_work_left(tx: Transaction, window: Window) -> bool:
    return window.in_flight > 0 or bool(await tx.run(_HAS_UNRELEASED, id=window.id))


async def refill(
    tx: Transaction, locked: Mapping[str, Window], *, at_once: bool = True
) -> list[Outgoing]:
    """Release items into the room there is, oldest fan-out first, and save the windows.

    `at_once` says that the caller will publish the messages itself.
    """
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
            messages += packs.starts(tx.namespace, PackRoute(*row[2:]), row[0], row[1])
        await outbox.add(tx, messages, head_start=at_once)
    if locked:
        fields = ("id", "in_flight", "recent", "outcomes", "failed", "unknown", "settled_now")
        await tx.run(_SAVE, **arrays(locked.values(), *fields))
    return messages


def _window(row: Record) -> Window:
    window = Window(*row)
    window.policy = json.decode(row["policy"], type=WindowPolicy)
    return window


async def _next_in_line(tx: Transaction, roomy: Sequence[Window]) -> list[Record]:
    return await tx.run(_NEXT_IN_LINE, **arrays(roomy, "id", "room")) if roomy else []


def _share(window: Window, unreleased: int, pack: int) -> int:
    """Whole packs keep messages full, but waiting for one idles an eighth of a window at most."""
    room = max(window.room, 0)
    if unreleased <= room:
        return unreleased
    return room - room % max(1, min(pack, window.limit // 8))
