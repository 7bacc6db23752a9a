"""Setting a root's pause, whether a person asks for it or a rule does."""

from collections.abc import Sequence

from msgspec import Struct

from fanfold_contracts.engine.reasons import storable
from fanfold_store.control import audit, controls
from fanfold_store.control.committed import Committed
from fanfold_store.control.controls import Control
from fanfold_store.control.hooks import Hooks
from fanfold_store.db.transaction import Transaction


class Pause(Struct, frozen=True):
    root_id: str
    revision: int
    """The control's when the cause arose. A cause from before a resume pauses nothing."""
    reason: str


async def pause(tx: Transaction, control: Control, by: str, reason: str, hooks: Hooks) -> Control:
    """The caller has locked the control for update."""
    if control.paused or control.cancelled:
        return control
    root_id, reason = control.root_id, storable(reason)
    await audit.add(tx, root_id, by, "pause", reason if by == audit.AUTOMATIC else "")
    if control.subscriber:
        await hooks.on_pause(tx, control, reason)
    return await controls.change(tx, root_id, reason, paused=True, cancelled=False)


async def pause_automatically(
    tx: Transaction, asked: Sequence[Pause], hooks: Hooks
) -> Committed[None]:
    found = await controls.read(tx, {each.root_id for each in asked}, "update") if asked else {}
    for each in asked:
        if (control := found[each.root_id]).revision == each.revision:
            found[each.root_id] = await pause(tx, control, audit.AUTOMATIC, each.reason, hooks)
    return Committed([None] * len(asked), controls=list(found.values()))
