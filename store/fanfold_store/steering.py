"""What a person does to a whole root: resume it, cancel it, or settle its unknowns."""

from collections.abc import Sequence

from fanfold_contracts.states import Outcome
from fanfold_store import approvals, controls, instances, trees, windows
from fanfold_store.controls import Control
from fanfold_store.renewal import Found
from fanfold_store.transaction import Statement, Transaction, arrays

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


async def take_hold(tx: Transaction, root_id: str) -> Control | None:
    """Lock a root's windows and its control, so that nothing is released, claimed or settled."""
    await windows.lock_of_root(tx, root_id)
    control = (await controls.read(tx, [root_id], "update")).get(root_id)
    # One may have been opened while this waited for the control.
    await windows.lock_of_root(tx, root_id)
    return control


async def resume(tx: Transaction, root_id: str) -> None:
    seconds = await controls.paused_for(tx, root_id)
    await controls.change(tx, root_id, None, paused=False, cancelled=False)
    await approvals.extend(tx, root_id, seconds)
    await trees.wake(tx, root_id)
    await instances.excuse(tx, dict.fromkeys(await trees.children_out(tx, root_id), seconds))
    locked = await windows.read(tx, await windows.lock_of_root(tx, root_id))
    for window in locked.values():
        window.outcomes = window.failed = window.unknown = 0
    await windows.refill(tx, locked, at_once=False)


async def cancel(tx: Transaction, root_id: str, reason: str) -> None:
    """Each parent wakes and settles what it has not released. The others report themselves."""
    await controls.change(tx, root_id, reason, paused=False, cancelled=True)
    await approvals.withdraw(tx, root_id)
    await trees.wake(tx, root_id)


async def resolve(tx: Transaction, records: Sequence[Found], outcome: Outcome, reason: str) -> None:
    places = arrays(records, "fan_out_id", "position")
    await tx.run(_RESOLVE, outcome=outcome, reason=reason, **places)
