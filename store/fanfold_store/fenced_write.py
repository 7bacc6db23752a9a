"""The one statement that a usual checkpoint needs: its fence, entries, end and reply."""

from collections.abc import Collection, Sequence

from fanfold_contracts.engine.messages import Outgoing
from fanfold_store.control import controls
from fanfold_store.control.controls import Control
from fanfold_store.db.transaction import Statement, Transaction, arrays
from fanfold_store.instances.instances import End, Fence
from fanfold_store.instances.steps import Entry
from fanfold_store.messaging.outbox import HEAD_START_SECONDS

# An entry or an end names its fence by its place in the list, which saves a join.
# A reply only asks the parent to read its children's rows, so it needs no fence.
_WRITE = Statement(f"""
    WITH fences AS MATERIALIZED (
        SELECT f.place, EXISTS (
            SELECT FROM fanfold.instances
            WHERE id = f.id AND epoch = f.epoch AND state = 'running' FOR NO KEY UPDATE) AS holds
        FROM unnest(CAST(:fence_id AS text[]), CAST(:epoch AS int[]))
            WITH ORDINALITY AS f(id, epoch, place)
    ), verdict AS (
        SELECT array_agg(holds ORDER BY place) AS holds,
               array_agg(place) FILTER (WHERE NOT holds) AS lost FROM fences
    ), recorded AS (
        INSERT INTO fanfold.steps (instance_id, name, state, value, attempts, marked)
        SELECT instance_id, name, state, value, attempts, marked FROM unnest(
            CAST(:entry_place AS int[]), CAST(:instance_id AS text[]), CAST(:name AS text[]),
            CAST(:state AS text[]), CAST(:value AS bytea[]), CAST(:attempts AS int[]),
            CAST(:may_have_effect AS bool[])
        ) AS s(place, instance_id, name, state, value, attempts, marked)
        WHERE (SELECT holds FROM verdict)[place]
        ON CONFLICT (instance_id, name) DO UPDATE
        SET state = excluded.state, value = excluded.value,
            attempts = excluded.attempts, marked = excluded.marked
    ), ended AS (
        UPDATE fanfold.instances i
        SET state = e.state, owner_id = NULL, ended_at = (SELECT fanfold.now()),
            attempts = e.attempts, result = e.result, error = e.error
        FROM unnest(
            CAST(:end_place AS int[]), CAST(:end_id AS text[]), CAST(:end_state AS text[]),
            CAST(:end_attempts AS int[]), CAST(:end_result AS bytea[]), CAST(:end_error AS text[])
        ) AS e(place, id, state, attempts, result, error)
        WHERE i.id = e.id AND (SELECT holds FROM verdict)[place]
    ), replied AS (
        INSERT INTO fanfold.outbox (id, queue, type, correlation_id, body, due_at)
        SELECT *, statement_timestamp() + '{HEAD_START_SECONDS} s' FROM unnest(
            CAST(:id AS text[]), CAST(:queue AS text[]), CAST(:type AS text[]),
            CAST(:correlation_id AS text[]), CAST(:body AS bytea[])))
    SELECT lost, {controls.COLUMNS}
    FROM verdict LEFT JOIN fanfold.controls ON root_id = ANY(:root_ids)
""")


async def write(
    tx: Transaction,
    writes: Sequence[tuple[Fence, Collection[Entry], End | None]],
    replies: Sequence[Outgoing],
    root_ids: Collection[str],
) -> tuple[set[Fence], list[Control]]:
    """Lock the instances, and write for those whose fence holds.

    Returns the fences that did not, and the roots' controls.
    """
    writes = sorted(writes, key=lambda each: each[0].id)  # the lock order
    entries = [(place, it) for place, (_, listed, _) in enumerate(writes, 1) for it in listed]
    ends = {place: end for place, (_, _, end) in enumerate(writes, 1) if end}
    end_columns = arrays(ends.values(), *End.__struct_fields__)
    rows = await tx.run(
        _WRITE,
        fence_id=[fence.id for fence, _, _ in writes],
        epoch=[fence.epoch for fence, _, _ in writes],
        entry_place=[place for place, _ in entries],
        **arrays((entry for _, entry in entries), *Entry.__struct_fields__),
        end_place=list(ends),
        **{f"end_{name}": column for name, column in end_columns.items()},
        **arrays(replies, "id", "queue", "type", "correlation_id", "body"),
        root_ids=list(root_ids),
    )
    lost = {writes[place - 1][0] for place in rows[0]["lost"] or ()}
    return lost, [Control(*row[1:]) for row in rows if row["root_id"]]
