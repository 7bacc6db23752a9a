"""What a person does to a whole root: resume it, cancel it, or settle one of its unknowns."""

from fanfold_contracts.signatures import CUSTOMERS
from fanfold_contracts.states import Outcome
from fanfold_store import approvals, controls, instances, trees, windows
from fanfold_store.controls import Control
from fanfold_store.transaction import Statement, Transaction

_UNKNOWNS = Statement("""
    SELECT f.parent_key, i.fan_out_id, i.position
    FROM fanfold.items i JOIN fanfold.fan_outs f ON f.id = i.fan_out_id
    WHERE i.key = :key AND i.instance_id IS NOT NULL AND i.state = 'unknown'
      AND f.root_id = :root_id AND f.name = :customers
""")
_RESOLVE = Statement("""
    WITH resolved AS (
        UPDATE fanfold.items SET state = :outcome, error = :reason, resumes = false
        WHERE fan_out_id = :id AND position = :position AND state = 'unknown' RETURNING state)
    UPDATE fanfold.fan_outs f
    SET unknown = f.unknown - 1, completed = f.completed + (r.state = 'completed')::int,
        failed = f.failed + (r.state = 'failed')::int
    FROM resolved r WHERE f.id = :id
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


async def unknowns(tx: Transaction, root_id: str, key: str) -> dict[str, tuple[str, int]]:
    """Where a customer is unknown, by order."""
    rows = await tx.run(_UNKNOWNS, root_id=root_id, key=key, customers=CUSTOMERS)
    return {order: (fan_out_id, position) for order, fan_out_id, position in rows}


async def resolve(tx: Transaction, item: tuple[str, int], outcome: Outcome, reason: str) -> None:
    await tx.run(_RESOLVE, id=item[0], position=item[1], outcome=outcome, reason=reason)
