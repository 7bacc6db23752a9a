"""Each kind of write that instances share commits for."""

import asyncio
from collections.abc import Callable
from typing import Any

from fanfold.runtime.group_commit import GroupCommit
from fanfold_store import checkpoints
from fanfold_store.checkpoints import Checkpoint
from fanfold_store.control import pausing
from fanfold_store.control.committed import Committed
from fanfold_store.db.store import Store
from fanfold_store.fan_outs import fan_outs, late_outcomes, leftovers, loading, send_once
from fanfold_store.fan_outs.loading import NextPage
from fanfold_store.instances.instances import End
from fanfold_store.messaging import approvals, callbacks, dialogs_in, inbox, waits

# What a row costs beyond its data, so that many small rows also fill a batch.
ROW_BYTES = 500
LENT_CONNECTIONS = 8


class Commits:
    def __init__(
        self, store: Store, lender: Store, follow: Callable[[Committed[Any]], None]
    ) -> None:
        """`lender` is for users' transactions, so that slow ones cannot starve the checkpoints."""
        self.store = store
        self.lender = lender
        self.lendable = asyncio.Semaphore(LENT_CONNECTIONS)
        self.follow = follow
        self.checkpoint = GroupCommit(store, checkpoints.write, follow, _checkpoint_bytes)
        self.begin = GroupCommit(store, loading.begin, follow)
        self.page = GroupCommit(store, loading.add_pages, follow, _page_bytes)
        self.claim = GroupCommit(store, send_once.take, follow)
        self.open = GroupCommit(store, fan_outs.open_all, follow, lambda it: len(it.shared or b""))
        # Settling costs much the same for one reply as for many, and the window hides the wait.
        self.settle = GroupCommit(
            store, fan_outs.settle, follow, lambda it: len(it.positions) * ROW_BYTES, rest=5
        )
        self.approval = GroupCommit(store, approvals.ask, follow, lambda _: 100 * ROW_BYTES)
        self.poll = GroupCommit(store, waits.poll, follow)
        self.dialog = GroupCommit(store, dialogs_in.receive, follow, _message_bytes)
        self.post = GroupCommit(store, inbox.post, follow, _message_bytes)
        self.report = GroupCommit(store, callbacks.report, follow, _message_bytes)
        self.pause = GroupCommit(store, pausing.pause_automatically, follow)
        self.late = GroupCommit(store, late_outcomes.record, follow, lambda _: 100 * ROW_BYTES)
        self.leftovers = GroupCommit(store, leftovers.settle, follow)

    def every(self) -> dict[str, GroupCommit[Any, Any]]:
        return {name: each for name, each in vars(self).items() if isinstance(each, GroupCommit)}


def _checkpoint_bytes(checkpoint: Checkpoint) -> int:
    size = len(checkpoint.leave.result or b"") if isinstance(checkpoint.leave, End) else 0
    for entry in checkpoint.entries.values():
        size += len(entry.value)
    for _, say in checkpoint.sends:
        size += len(say.body)
    return size


def _message_bytes(message: dialogs_in.ClientMessage | inbox.TopicPost | callbacks.Report) -> int:
    # Each takes statements of its own.
    return len(message.body) + 100 * ROW_BYTES


def _page_bytes(asked: NextPage) -> int:
    return sum(len(row.data) + ROW_BYTES for row in asked.page.rows)
