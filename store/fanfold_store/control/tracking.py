"""Tracking. An event that the root's profile leaves out is never written."""

from collections.abc import Sequence

from msgspec import Struct

from fanfold_contracts.engine.policies import Event
from fanfold_contracts.engine.tracking import Tracked
from fanfold_store.db.transaction import Statement, Transaction, arrays

MAX_SHOWN = 1000


class TrackingEvent(Struct, frozen=True):
    root_id: str
    instance_id: str
    time: float
    event: Event
    detail: str


_ADD = Statement("""
    INSERT INTO fanfold.events (root_id, instance_id, time, event, detail)
    SELECT root_id, instance_id, to_timestamp(time), event, detail FROM unnest(
        CAST(:root_id AS text[]), CAST(:instance_id AS text[]), CAST(:time AS float8[]),
        CAST(:event AS text[]), CAST(:detail AS text[])
    ) AS e(root_id, instance_id, time, event, detail)
    ON CONFLICT DO NOTHING
""")
_ADD_FROM_OUTSIDE = Statement("""
    INSERT INTO fanfold.events (root_id, instance_id, time, event, detail)
    SELECT c.root_id, i.id, (SELECT fanfold.now()), :event, coalesce(i.error, :detail)
    FROM fanfold.instances i
    JOIN fanfold.controls c ON c.root_id = coalesce(
        (SELECT root_id FROM fanfold.fan_outs WHERE id = i.fan_out_id), i.id)
    WHERE i.id = ANY(:ids) AND CAST(:event AS text) = ANY(c.tracked)
    ON CONFLICT DO NOTHING
""")
_TIMELINE = Statement("""
    SELECT time, event, detail FROM fanfold.events
    WHERE root_id = :root_id AND instance_id = :id ORDER BY time DESC LIMIT :max_rows
""")


async def add(tx: Transaction, events: Sequence[TrackingEvent]) -> None:
    if events:
        await tx.run(_ADD, **arrays(events, *TrackingEvent.__struct_fields__))


async def add_from_outside(tx: Transaction, ids: Sequence[str], event: Event, detail: str) -> None:
    """For what happens to instances that are in no state to say so themselves."""
    if ids:
        await tx.run(_ADD_FROM_OUTSIDE, ids=ids, event=event, detail=detail)


async def timeline(tx: Transaction, root_id: str, instance_id: str) -> list[Tracked]:
    rows = await tx.run(_TIMELINE, root_id=root_id, id=instance_id, max_rows=MAX_SHOWN)
    return [Tracked(time=at, event=Event(event), detail=text) for at, event, text in rows[::-1]]
