"""What a person does to a whole root: resume it or cancel it."""

from fanfold_store.control import controls
from fanfold_store.control.controls import Control
from fanfold_store.db.transaction import Transaction
from fanfold_store.fan_outs import windows
from fanfold_store.instances import instances, trees
from fanfold_store.messaging import approvals


async def lock_root(tx: Transaction, root_id: str) -> Control | None:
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
    await instances.extend_deadlines(
        tx, dict.fromkeys(await trees.children_out(tx, root_id), seconds)
    )
    locked = await windows.read(tx, await windows.lock_of_root(tx, root_id))
    for window in locked.values():
        window.outcomes = window.failed = window.unknown = 0
    await windows.refill(tx, locked, at_once=False)


async def cancel(tx: Transaction, root_id: str, reason: str) -> None:
    """Each parent wakes and settles what it has not released. The others report themselves."""
    await controls.change(tx, root_id, reason, paused=False, cancelled=True)
    await approvals.withdraw(tx, root_id)
    await trees.wake(tx, root_id)
