"""The one commit: journal entries, tracking, an unload or an end, and what that sends."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct, field

from fanfold_contracts.messages import Outgoing
from fanfold_contracts.oversight import Notice
from fanfold_contracts.signatures import PROCESS_ORDER
from fanfold_contracts.states import Outcome
from fanfold_store import callers, controls, events, instances, notices, outbox, packs, steps
from fanfold_store.committed import Committed
from fanfold_store.controls import Control
from fanfold_store.events import Happening
from fanfold_store.instances import End, Fence, Unload
from fanfold_store.locks import Loaded
from fanfold_store.steps import TRYING, Entry
from fanfold_store.transaction import Transaction


class Checkpoint(Struct):
    instance: Loaded
    entries: dict[str, Entry] = field(default_factory=dict)
    happenings: list[Happening] = field(default_factory=list)
    leave: Unload | End | None = None

    @property
    def fence(self) -> Fence:
        return self.instance.fence


async def write(tx: Transaction, checkpoints: Sequence[Checkpoint]) -> Committed[bool]:
    """Answer False for a checkpoint whose fence has fallen, and write nothing of it."""
    holding = any(isinstance(each.leave, Unload) and each.leave.held for each in checkpoints)
    roots = {each.instance.root_id for each in checkpoints}
    found = await controls.read(tx, roots, "share" if holding else None)
    fences = await instances.standing_fences(tx, checkpoints)
    standing = [checkpoint for checkpoint in checkpoints if checkpoint.fence in fences]
    await steps.record(tx, [entry for each in standing for entry in each.entries.values()])
    await events.add(tx, [happening for each in standing for happening in each.happenings])
    await instances.forgive(tx, [each.fence.id for each in standing if _got_further(each)])
    made_due = await instances.unload(tx, list(_unloads(standing, found)))
    ended = [(each.instance, each.leave) for each in standing if isinstance(each.leave, End)]
    messages = await _end(tx, ended, found)
    answers = [each.fence in fences for each in checkpoints]
    return Committed(answers, messages, made_due, list(found.values()))


def _got_further(checkpoint: Checkpoint) -> bool:
    return checkpoint.instance.recoveries > 0 and any(
        entry.state != TRYING for entry in checkpoint.entries.values()
    )


def _unloads(checkpoints: Sequence[Checkpoint], found: Mapping[str, Control]) -> Iterator[Unload]:
    for each in checkpoints:
        if isinstance(unload := each.leave, Unload):
            resumed_meanwhile = unload.held and not found[each.instance.root_id].paused
            yield Unload(unload.id, each.instance.now) if resumed_meanwhile else unload


async def _end(
    tx: Transaction, ended: Sequence[tuple[Loaded, End]], found: Mapping[str, Control]
) -> list[Outgoing]:
    await instances.end(tx, [end for _, end in ended])
    messages = await callers.answers(tx, [end for it, end in ended if it.fan_out_id is None])
    replies: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for child, end in ended:
        if child.reply_to and child.fan_out_id and child.position:
            replies[child.reply_to, child.fan_out_id].append(child.position)
        job = found[child.root_id].notify
        if job and child.workflow == PROCESS_ORDER.name and child.key:
            await _tell_of_order(tx, job, child, end)
    for (reply_to, fan_out_id), positions in replies.items():
        messages += packs.replies(reply_to, fan_out_id, positions)
    await outbox.add(tx, messages)
    return messages


async def _tell_of_order(tx: Transaction, job: str, order: Loaded, end: End) -> None:
    # One that an earlier run took is listed again at every tick, and is no news.
    if end.state != Outcome.SKIPPED:
        detail = f"{end.state}: {end.error}" if end.error else end.state
        notice = Notice(
            event="order_ended", job=job, run=order.root_id, order=order.key, detail=detail
        )
        await notices.add(tx, [notice])
