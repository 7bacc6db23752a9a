"""A root's live instances: itself, and every child that is out."""

from fanfold_store.db.transaction import Statement, Transaction
from fanfold_store.instances import instances

_OUT = Statement("""
    SELECT i.instance_id FROM fanfold.fan_outs f, LATERAL (
        SELECT instance_id FROM fanfold.items
        WHERE fan_out_id = f.id AND state = 'pending' AND position <= f.released OFFSET 0) i
    WHERE f.root_id = :root_id AND f.state IN ('releasing', 'settling')
""")


async def children_out(tx: Transaction, root_id: str) -> list[str]:
    return [child for (child,) in await tx.run(_OUT, root_id=root_id)]


async def wake(tx: Transaction, root_id: str) -> None:
    """The caller has locked the root's control for update."""
    await instances.wake(tx, [root_id])
    await instances.wake(tx, await children_out(tx, root_id))
