"""What has reached an instance and waits to be received, in order within each topic.

Whoever reads or writes an instance's inbox has locked the instance.
"""

from collections.abc import Sequence

from msgspec import Struct

from fanfold_contracts.engine.conversations import Kind
from fanfold_contracts.engine.ids import derive_id
from fanfold_store.control.committed import Committed
from fanfold_store.db.transaction import Statement, Transaction
from fanfold_store.instances import instances


class TopicPost(Struct, frozen=True):
    """A message for a topic. Its key makes a second one on that topic arrive as none."""

    instance_id: str
    topic: str
    key: str
    body: bytes


_ADD = Statement("""
    INSERT INTO fanfold.inbox (instance_id, topic, sequence, kind, body, arrived_at)
    VALUES (:instance_id, :topic, coalesce(CAST(:sequence AS bigint), 1 + (
                SELECT coalesce(max(sequence), 0) FROM fanfold.inbox
                WHERE instance_id = :instance_id AND topic = :topic)),
            :kind, :body, fanfold.now())
    ON CONFLICT DO NOTHING RETURNING sequence
""")
_HAS = Statement("""
    SELECT FROM fanfold.inbox
    WHERE instance_id = :instance_id AND topic = :topic AND sequence = :sequence
""")
_ENDED_OR_REPEATED = Statement("""
    SELECT ended_at IS NOT NULL,
           EXISTS (SELECT FROM fanfold.receipts WHERE instance_id = :id AND key = :key)
    FROM fanfold.instances WHERE id = :id
""")
_RECEIPT = Statement("INSERT INTO fanfold.receipts VALUES (:id, :key, fanfold.now())")


def of_message(topic: str) -> str:
    return f"message {topic}"


def of_dialog(conversation_id: str) -> str:
    return f"dialog {conversation_id}"


def of_callback(token: str) -> str:
    return f"callback {token}"


async def add(
    tx: Transaction,
    instance_id: str,
    topic: str,
    kind: Kind,
    body: bytes,
    sequence: int | None = None,
) -> bool:
    """After the rest of its topic, unless it has a place of its own. False if that is taken."""
    place = {"instance_id": instance_id, "topic": topic, "sequence": sequence}
    return bool(await tx.run(_ADD, kind=kind, body=body, **place))


async def has(tx: Transaction, instance_id: str, topic: str, sequence: int) -> bool:
    return bool(await tx.run(_HAS, instance_id=instance_id, topic=topic, sequence=sequence))


async def post(tx: Transaction, posts: Sequence[TopicPost]) -> Committed[str | None]:
    """Answer why a message was refused, or None."""
    await instances.lock(tx, {each.instance_id for each in posts})
    refusals: list[str | None] = []
    reached = set()
    for each in posts:
        key = derive_id(each.topic, each.key)
        rows = await tx.run(_ENDED_OR_REPEATED, id=each.instance_id, key=key)
        if not rows:
            refusals.append(f"There is no instance {each.instance_id!r}.")
            continue
        ended, repeated = rows[0]
        late = ended and not repeated
        refusals.append(f"The instance {each.instance_id!r} has ended." if late else None)
        if not (ended or repeated):
            await tx.run(_RECEIPT, id=each.instance_id, key=key)
            await add(tx, each.instance_id, of_message(each.topic), "message", each.body)
            reached.add(each.instance_id)
    await instances.wake(tx, reached)
    return Committed(refusals, made_due=bool(reached))
