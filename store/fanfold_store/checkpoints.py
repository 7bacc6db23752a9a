"""The one commit: journal entries, an unload or an end, and the replies that go with it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Generic, TypeVar

from msgspec import Struct, field

from fanfold_contracts.messages import Outgoing
from fanfold_store import callers, instances, outbox, packs, steps
from fanfold_store.instances import End, Fence, Unload
from fanfold_store.locks import Loaded
from fanfold_store.steps import TRYING, Entry
from fanfold_store.transaction import Transaction

Answer = TypeVar("Answer")


class Committed(Struct, Generic[Answer], frozen=True):
    """What a batch gives back: an answer for each request, and what is to follow the commit."""

    answers: Sequence[Answer]
    messages: Sequence[Outgoing] = ()
    made_due: bool = False


class Checkpoint(Struct):
    instance: Loaded
    entries: dict[str, Entry] = field(default_factory=dict)
    leave: Unload | End | None = None

    @property
    def fence(self) -> Fence:
        return self.instance.fence


async def write(tx: Transaction, checkpoints: Sequence[Checkpoint]) -> Committed[bool]:
    """Answer False for a checkpoint whose fence has fallen, and write nothing of it."""
    fences = await instances.standing_fences(tx, checkpoints)
    standing = [checkpoint for checkpoint in checkpoints if checkpoint.fence in fences]
    await steps.record(tx, [entry for each in standing for entry in each.entries.values()])
    await instances.forgive(tx, [each.fence.id for each in standing if _got_further(each)])
    made_due = await instances.unload(
        tx, [each.leave for each in standing if isinstance(each.leave, Unload)]
    )

    ends, root_ends = [], []
    ended: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for checkpoint in standing:
        if isinstance(end := checkpoint.leave, End):
            ends.append(end)
            child = checkpoint.instance
            if child.reply_to and child.fan_out_id and child.position:
                ended[child.reply_to, child.fan_out_id].append(child.position)
            else:
                root_ends.append(end)
    await instances.end(tx, ends)
    messages = await callers.answers(tx, root_ends)
    for (reply_to, fan_out_id), positions in ended.items():
        messages += packs.replies(reply_to, fan_out_id, positions)
    await outbox.add(tx, messages)
    return Committed([each.fence in fences for each in checkpoints], messages, made_due)


def _got_further(checkpoint: Checkpoint) -> bool:
    return checkpoint.instance.recoveries > 0 and any(
        entry.state != TRYING for entry in checkpoint.entries.values()
    )
