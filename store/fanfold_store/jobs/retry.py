"""Taking items up again, for a retry or for a newer version of the job.

The caller has locked the root's windows and its control, and the root is paused.
"""

from collections.abc import Sequence

from msgspec import Struct, json

from fanfold_contracts.engine.ids import child_id
from fanfold_contracts.engine.states import Outcome
from fanfold_contracts.jobs.signatures import CUSTOMERS, ORDERS
from fanfold_store.db.transaction import Statement, Transaction, arrays
from fanfold_store.fan_outs import fan_outs
from fanfold_store.fan_outs.fan_outs import EndedChildren
from fanfold_store.instances import instances, trees
from fanfold_store.instances.steps import StepProgress
from fanfold_store.jobs.hooks import JobHooks

ITEMS_PER_COMMIT = 5000


class ResetItem(Struct, frozen=True):
    fan_out_id: str
    position: int
    key: str
    instance_id: str
    generation: int
    resumes: bool
    """It keeps its id and its journal, and so its idempotency key, its bytes and its effects."""

    @property
    def next_id(self) -> str:
        return (
            self.instance_id
            if self.resumes
            else child_id(self.fan_out_id, self.key, self.generation + 1)
        )


class FoundRecord(Struct, frozen=True):
    customer: str
    order: str
    instance_id: str
    fan_out_id: str
    position: int


_LOADED = """EXISTS (SELECT FROM fanfold.steps
    WHERE instance_id = {} AND name = {} AND state = 'completed')"""
_ORDERS_LOADED = Statement(f"SELECT {_LOADED.format(':root_id', ':orders')}")
_HAD_AN_EFFECT = """EXISTS (SELECT FROM fanfold.steps
    WHERE instance_id = i.instance_id AND marked AND state = 'completed' OFFSET 0)"""
# What a failed order left unsent is cancelled, and belongs to its failure.
_RETRIABLE = f"""
    FROM fanfold.fan_outs f, LATERAL (
        SELECT fan_out_id, position, key, instance_id, generation, state = 'unknown' AS in_doubt
        FROM fanfold.items
        WHERE fan_out_id = f.id AND state IN ('failed', 'skipped', 'unknown', 'cancelled')
          AND (state = ANY(:states) OR (state = 'cancelled' AND f.parent_id = ANY(:failed_orders)))
          AND instance_id IS NOT NULL
        OFFSET 0) i
    WHERE f.root_id = :root_id AND f.name = :customers AND f.failed + f.unknown + f.cancelled > 0
      AND {_LOADED.format("f.parent_id", ":customers")}"""
# Under OR, the subquery becomes a hash table. `= ANY` would walk the array for each row.
_AMONG = "(CAST(:only AS text[]) IS NULL OR {} IN (SELECT unnest(CAST(:only AS text[]))))"
_RECORDS = Statement(f"""
    SELECT i.fan_out_id, i.position, i.key, i.instance_id, i.generation,
           i.in_doubt OR {_HAD_AN_EFFECT}, i.in_doubt
    {_RETRIABLE} AND {_AMONG.format("i.instance_id")}
    LIMIT :limit
""")
_OF_CUSTOMERS = Statement(f"""
    SELECT i.key, f.parent_key, i.instance_id, i.fan_out_id, i.position
    {_RETRIABLE} AND {_AMONG.format("i.key")}
""")
_ORDERS = Statement(f"""
    SELECT i.fan_out_id, i.position, i.key, i.instance_id, i.generation, true,
           i.state, {_LOADED.format("i.instance_id", ":customers")} AS loaded
    FROM fanfold.fan_outs f, LATERAL (
        SELECT * FROM fanfold.items WHERE fan_out_id = f.id AND instance_id IS NOT NULL OFFSET 0) i
    WHERE f.root_id = :root_id AND f.name = :orders AND i.state NOT IN ('pending', 'skipped')
""")
_WAITING = Statement("""
    SELECT i.fan_out_id, i.position, i.key, i.instance_id, i.generation,
           EXISTS (SELECT FROM fanfold.steps WHERE instance_id = i.instance_id AND marked),
           i.child_ended_at IS NOT NULL AS ended
    FROM fanfold.fan_outs f, LATERAL (
        SELECT item.*, c.ended_at AS child_ended_at FROM fanfold.items item
        JOIN fanfold.instances c ON c.id = item.instance_id
        WHERE item.fan_out_id = f.id AND item.state = 'pending' AND item.position <= f.released
        OFFSET 0) i
    WHERE f.root_id = :root_id AND f.name = :customers AND f.state IN ('releasing', 'settling')
""")
_RESUMING = Statement("""
    SELECT i.instance_id FROM fanfold.fan_outs f, LATERAL (
        SELECT instance_id FROM fanfold.items
        WHERE fan_out_id = f.id AND state = 'pending' AND resumes OFFSET 0) i
    WHERE f.root_id = :root_id AND f.name = :customers AND f.state <> 'finished'
""")
_RESET = Statement("""
    WITH asked AS (
        SELECT n.*, old.* FROM unnest(
            CAST(:fan_out_id AS text[]), CAST(:position AS int[]), CAST(:next_id AS text[]),
            CAST(:resumes AS bool[])) AS n(fan_out_id, position, next_id, resumes),
        LATERAL (SELECT ctid AS address, state FROM fanfold.items
                 WHERE fan_out_id = n.fan_out_id AND position = n.position OFFSET 0) old
    ), renewed AS (
        UPDATE fanfold.items i
        SET state = 'pending', instance_id = a.next_id, generation = generation + 1,
            resumes = a.resumes, result = NULL, error = NULL, ended_at = NULL
        FROM asked a WHERE i.ctid = a.address)
    UPDATE fanfold.fan_outs f
    SET completed = f.completed - n.completed, failed = f.failed - n.failed,
        unknown = f.unknown - n.unknown, cancelled = f.cancelled - n.cancelled
    FROM (SELECT fan_out_id,
                 count(*) FILTER (WHERE state = 'completed') AS completed,
                 count(*) FILTER (WHERE state = 'failed') AS failed,
                 count(*) FILTER (WHERE state = 'unknown') AS unknown,
                 count(*) FILTER (WHERE state = 'cancelled') AS cancelled
          FROM asked GROUP BY fan_out_id) n
    WHERE f.id = n.fan_out_id
""")
_REWIND = Statement("""
    UPDATE fanfold.fan_outs
    SET state = 'loaded', released = 0, unreleased = 0, sent_position = 0, check_at = NULL
    WHERE id = ANY(:ids) RETURNING parent_id, window_id
""")
_OPEN_FAN_OUTS = Statement("""
    SELECT id FROM fanfold.fan_outs
    WHERE root_id = :root_id AND name = :customers AND state IN ('releasing', 'settling')
""")
_EMPTY_WINDOWS = Statement(
    "UPDATE fanfold.windows SET in_flight = 0, asleep = 0 WHERE id = ANY(:ids)"
)
_DROP_INSTANCES = Statement("DELETE FROM fanfold.instances WHERE id = ANY(:ids)")
_DROP_JOURNALS = Statement("DELETE FROM fanfold.steps WHERE instance_id = ANY(:ids)")
# A parent starts again, but keeps what it has loaded and its steps that must happen once.
_DROP_STEPS = Statement("""
    DELETE FROM fanfold.steps
    WHERE instance_id = ANY(:ids) AND NOT marked AND NOT (name = :keep AND state = 'completed')
""")
# Of a failed record, a step can be marked and not completed only if a person resolved it as failed.
_DROP_UNCOMPLETED = Statement(
    "DELETE FROM fanfold.steps WHERE instance_id = ANY(:ids) AND state <> 'completed'"
)
# The ledger has counted these attempts, and will add the journal's when the record ends again.
_CLEAR_ATTEMPTS = Statement("UPDATE fanfold.steps SET attempts = 0 WHERE instance_id = ANY(:ids)")
_DROP_DECISIONS = Statement("""
    DELETE FROM fanfold.steps WHERE instance_id = ANY(:ids) AND starts_with(name, 'approval ')
""")
_SET_DOUBT = Statement("""
    UPDATE fanfold.steps SET state = 'trying', value = :progress
    WHERE instance_id = ANY(:ids) AND marked AND state <> 'completed'
""")
_DROP_ERRORS = Statement("""
    DELETE FROM fanfold.steps WHERE instance_id = ANY(:ids) AND NOT marked AND state <> 'completed'
""")
_HALF_LOADED = Statement(
    "SELECT id, parent_id FROM fanfold.fan_outs WHERE root_id = :root_id AND state = 'loading'"
)
_PARTIAL_LOADS = Statement("""
    SELECT id FROM fanfold.fan_outs
    WHERE root_id = :root_id AND name = :customers AND parent_id = ANY(:parent_ids)
""")
_DROP_LOADS = Statement("""
    WITH dropped AS (DELETE FROM fanfold.items WHERE fan_out_id = ANY(:ids))
    DELETE FROM fanfold.fan_outs WHERE id = ANY(:ids)
""")
_REOPEN_ROOT = Statement("""
    UPDATE fanfold.instances
    SET state = 'waiting', owner_id = NULL, epoch = epoch + 1, recoveries = 0, wake_at = NULL,
        ended_at = NULL, result = NULL, error = NULL
    WHERE id = :root_id
""")
_SET_RUN = Statement("""
    WITH root AS (UPDATE fanfold.instances SET input = :run WHERE id = :root_id)
    UPDATE fanfold.fan_outs SET shared = :run WHERE root_id = :root_id AND name = :orders
""")
_PERMITTED = json.encode(
    StepProgress(marked_at=1, doubt="An earlier attempt had no definite answer.", permitted=True)
)
_RECEIVER_CHANGED = json.encode(
    StepProgress(
        marked_at=1, doubt="An attempt had no definite answer, and the delivery has changed."
    )
)
_NAMES = {"orders": ORDERS, "customers": CUSTOMERS}


async def orders_loaded(tx: Transaction, root_id: str) -> bool:
    [(found,)] = await tx.run(_ORDERS_LOADED, root_id=root_id, **_NAMES)
    return bool(found)


async def failed_orders(tx: Transaction, root_id: str) -> list[str]:
    rows = await tx.run(_ORDERS, root_id=root_id, **_NAMES)
    return [row["instance_id"] for row in rows if row["state"] == "failed"]


async def find(
    tx: Transaction,
    root_id: str,
    states: Sequence[str],
    customers: Sequence[str],
    failed: Sequence[str],
) -> list[FoundRecord]:
    """These customers' records that are in these states, or that a failed order left unsent."""
    asked = {"states": states, "only": customers, "failed_orders": failed}
    return [
        FoundRecord(*row) for row in await tx.run(_OF_CUSTOMERS, root_id=root_id, **asked, **_NAMES)
    ]


async def retry_batch(
    tx: Transaction,
    root_id: str,
    states: Sequence[str],
    only: Sequence[str] | None,
    failed: Sequence[str],
) -> int:
    """Take up the next records in these states, with their orders, or else the orders in them that
    never loaded. Return how many. `only` narrows it to the records with these instance ids."""
    asked = {"states": states, "only": only, "failed_orders": failed, "limit": ITEMS_PER_COMMIT}
    rows = await tx.run(_RECORDS, root_id=root_id, **asked, **_NAMES)
    records = [ResetItem(*row[:6]) for row in rows]
    orders = await tx.run(_ORDERS, root_id=root_id, **_NAMES)
    if records:
        in_doubt = {row["instance_id"] for row in rows if row["in_doubt"]}
        resuming = {it.instance_id for it in records if it.resumes}
        await tx.run(_SET_DOUBT, ids=list(in_doubt), progress=_PERMITTED)
        await tx.run(_DROP_UNCOMPLETED, ids=list(resuming - in_doubt))
        await tx.run(_CLEAR_ATTEMPTS, ids=list(resuming))
        await _reset(tx, records)
        wanted = await _rewind(tx, {item.fan_out_id for item in records})
    elif only is not None:
        return 0
    else:
        unloaded = [row for row in orders if row["state"] in states and not row["loaded"]]
        wanted = {row["instance_id"] for row in unloaded[:100]}
        partial = await tx.run(_PARTIAL_LOADS, root_id=root_id, parent_ids=list(wanted), **_NAMES)
        await tx.run(_DROP_LOADS, ids=[row["id"] for row in partial])
    if reopened := [ResetItem(*row[:6]) for row in orders if row["instance_id"] in wanted]:
        ids = [order.instance_id for order in reopened]
        await tx.run(_DROP_STEPS, ids=ids, keep=CUSTOMERS)
        if "unknown" in states and only is None:
            await tx.run(_SET_DOUBT, ids=ids, progress=_PERMITTED)
        await _reset(tx, reopened)
        await _rewind(tx, {reopened[0].fan_out_id})
    return len(records or reopened)


async def reopen_root(tx: Transaction, root_id: str) -> None:
    await tx.run(_REOPEN_ROOT, root_id=root_id)
    await tx.run(_DROP_STEPS, ids=[root_id], keep=ORDERS)


async def recall_released(tx: Transaction, root_id: str, *, same_receiver: bool) -> bool:
    """Take back every record that is out, so that its order asks for approval and releases it
    anew. False if some instance is still running."""
    live = [root_id, *await trees.children_out(tx, root_id)]
    if await instances.lock(tx, live[:1]) | await instances.lock(tx, live[1:]):
        return False
    rows = await tx.run(_WAITING, root_id=root_id, **_NAMES)
    ended = [EndedChildren(row[0], [row[1]]) for row in rows if row["ended"]]
    await fan_outs.settle(tx, ended, JobHooks())
    waiting = [ResetItem(*row[:6]) for row in rows if not row["ended"]]
    await _reset(tx, waiting)
    if not same_receiver:
        # Another receiver cannot remember their keys, so those in doubt will end as unknown.
        resuming = await tx.run(_RESUMING, root_id=root_id, **_NAMES)
        await tx.run(_SET_DOUBT, ids=[row[0] for row in resuming], progress=_RECEIVER_CHANGED)
    # A cursor of the old version's means nothing to the new one's source.
    half_loaded = await tx.run(_HALF_LOADED, root_id=root_id)
    await tx.run(_DROP_LOADS, ids=[row["id"] for row in half_loaded])
    await tx.run(_DROP_ERRORS, ids=[row["parent_id"] for row in half_loaded])
    await _rewind(
        tx, {row["id"] for row in await tx.run(_OPEN_FAN_OUTS, root_id=root_id, **_NAMES)}
    )
    await tx.run(_DROP_DECISIONS, ids=live)
    return True


async def set_run(tx: Transaction, root_id: str, run: bytes) -> None:
    """An order passes it on to its records when it opens its fan-out again."""
    await tx.run(_SET_RUN, root_id=root_id, run=run, **_NAMES)


async def _reset(tx: Transaction, items: Sequence[ResetItem]) -> None:
    await tx.run(_DROP_INSTANCES, ids=[item.instance_id for item in items])
    await tx.run(_DROP_JOURNALS, ids=[it.instance_id for it in items if not it.resumes])
    await tx.run(_DROP_ERRORS, ids=[it.instance_id for it in items if it.resumes])
    await tx.run(_RESET, **arrays(items, "fan_out_id", "position", "next_id", "resumes"))


async def _rewind(tx: Transaction, fan_out_ids: set[str]) -> set[str]:
    """Make them as if just loaded, and return their parents."""
    rows = await tx.run(_REWIND, ids=list(fan_out_ids))
    await tx.run(_EMPTY_WINDOWS, ids=list({row["window_id"] for row in rows} - {None}))
    return {row["parent_id"] for row in rows}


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


async def resolve(
    tx: Transaction, records: Sequence[FoundRecord], outcome: Outcome, reason: str
) -> None:
    places = arrays(records, "fan_out_id", "position")
    await tx.run(_RESOLVE, outcome=outcome, reason=reason, **places)
