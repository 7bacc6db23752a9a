"""An instance's journal in memory, and its writes on their way to the store.

A write is queued without waiting, so that a step's result shares a commit with whatever follows it.
Anything with an outside effect first waits until all before it is `recorded`.
"""

from collections.abc import Callable

from fanfold.host.group_commit import GroupCommit, Ticket
from fanfold.outcomes import Failed
from fanfold_contracts.states import Outcome
from fanfold_store.checkpoints import Checkpoint
from fanfold_store.events import Happening
from fanfold_store.instances import End, Unload
from fanfold_store.locks import Loaded
from fanfold_store.steps import Entry
from fanfold_store.store import Refused


class Journal:
    def __init__(
        self,
        instance: Loaded,
        commit: GroupCommit[Checkpoint, bool],
        on_fenced_out: Callable[[], None],
    ) -> None:
        self.entries = instance.journal
        self._instance = instance
        self._commit = commit
        self._on_fenced_out = on_fenced_out
        self._last: Ticket[Checkpoint, bool] | None = None
        self._refusal: Refused | None = None

    @property
    def attempts(self) -> int:
        return sum(entry.attempts for entry in self.entries.values())

    @property
    def in_doubt(self) -> bool:
        """Some effect may have happened, and nothing says that it did."""
        return any(
            entry.marked and (self._refusal or entry.state != Outcome.COMPLETED)
            for entry in self.entries.values()
        )

    def record(self, entry: Entry) -> None:
        self.entries[entry.name] = self._checkpoint().entries[entry.name] = entry

    def note(self, happening: Happening) -> None:
        self._checkpoint().happenings.append(happening)

    async def recorded(self) -> None:
        if self._last:
            await self._last.wait()
        if self._refusal:
            raise Failed(str(self._refusal))

    async def leave(self, way: Unload | End) -> Refused | None:
        self._checkpoint().leave = way
        assert self._last
        await self._last.wait()
        return self._last.refusal

    def _checkpoint(self) -> Checkpoint:
        if self._last is None or self._last.taken:
            ticket = self._last = self._commit.submit(Checkpoint(self._instance))
            ticket.then(lambda: self._written(ticket))
        return self._last.request

    def _written(self, ticket: Ticket[Checkpoint, bool]) -> None:
        if ticket.refusal:
            self._refusal = ticket.refusal
        elif not ticket.answer:
            self._on_fenced_out()
