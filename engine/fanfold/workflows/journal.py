"""An instance's journal in memory, and its writes on their way to the store.

A write is queued without waiting, so that a step's result shares a commit with whatever follows it.
Anything with an outside effect first waits until all before it is `recorded`.
"""

import asyncio
from collections.abc import Callable
from typing import Any, NoReturn

from msgspec import json

from fanfold.base import values
from fanfold.outcomes import Failed, error_for
from fanfold.runtime.commits import Commits
from fanfold.runtime.group_commit import Ticket
from fanfold_contracts.engine.limits import RECORDED_VALUE_BYTES
from fanfold_contracts.engine.reasons import storable
from fanfold_contracts.engine.states import Outcome
from fanfold_store.checkpoints import Checkpoint
from fanfold_store.control.tracking import TrackingEvent
from fanfold_store.db.store import Refused
from fanfold_store.fan_outs.late_outcomes import LateOutcome
from fanfold_store.instances.instances import End, Restart, Unload
from fanfold_store.instances.ownership import Loaded
from fanfold_store.instances.steps import TRYING, Entry
from fanfold_store.messaging.callbacks import Bookmark
from fanfold_store.messaging.dialogs_out import DialogSend

HAND_IN_AGAIN_SECONDS = 0.5


def _stray(reason: str) -> NoReturn:
    raise Failed(reason)


class Journal:
    # For a branch that the workflow left behind, once the journal is detached.
    _on_fenced_out: Callable[[], None] = staticmethod(lambda: None)
    _park: Callable[[str], NoReturn] = staticmethod(_stray)

    def __init__(
        self,
        instance: Loaded,
        commits: Commits,
        on_fenced_out: Callable[[], None],
        park: Callable[[str], NoReturn],
    ) -> None:
        self.entries = instance.journal
        self.needs_close_out = bool(instance.journal) or instance.converses
        """It may have dialogs or approvals open."""
        self.intents: list[tuple[float, int]] = []
        """As in `LateOutcome`."""
        self._park = park
        self._instance = instance
        self._commits = commits
        self._on_fenced_out = on_fenced_out
        self._last: Ticket[Checkpoint, bool] | None = None
        self._refusal: Refused | None = None
        self.left: Unload | Restart | End | None = None
        """The way that it went, once that is committed."""

    @property
    def attempts(self) -> int:
        return sum(entry.attempts for entry in self.entries.values())

    @property
    def in_doubt(self) -> bool:
        """Some effect may have happened, and nothing says that it did."""
        return any(
            entry.may_have_effect and (self._refusal or entry.state != Outcome.COMPLETED)
            for entry in self.entries.values()
        )

    def record(self, entry: Entry) -> None:
        self.entries[entry.name] = self._checkpoint().entries[entry.name] = entry

    def has_ended(self, name: str) -> bool:
        return name in self.entries and self.entries[name].state != TRYING

    def complete(self, name: str, result: object) -> None:
        value = values.encode(result, f"The result of {name!r}", RECORDED_VALUE_BYTES)
        self.record(Entry(self._instance.fence.id, name, Outcome.COMPLETED, value))

    def conclude(self, name: str, outcome: Outcome, reason: str) -> None:
        self.record(Entry(self._instance.fence.id, name, outcome, json.encode(storable(reason))))

    def result(self, name: str, decoder: json.Decoder[Any], shown_as: str = "") -> Any:
        """Always from the record, so that a first run and a later one see the same."""
        entry = self.entries[name]
        if entry.state != Outcome.COMPLETED:
            raise error_for(entry.state, json.decode(entry.value))
        return self.read(shown_as or name, decoder, entry.value)

    def read(self, name: str, decoder: json.Decoder[Any], value: bytes) -> Any:
        """What has happened cannot fail any more, so a value that does not fit parks it."""
        try:
            return values.decode(decoder, value, f"The record of {name!r}")
        except Failed as mismatch:
            self._park(str(mismatch))

    def send(self, name: str, say: DialogSend) -> None:
        self.complete(name, None)
        self._checkpoint().sends.append((name, say))

    def bookmark(self, bookmark: Bookmark) -> None:
        self._checkpoint().bookmarks.append(bookmark)

    def note(self, event: TrackingEvent) -> None:
        self._checkpoint().events.append(event)

    async def recorded(self) -> None:
        if self._last and not self._last.done:
            await self._last.wait()
        if self._refusal:
            raise Failed(str(self._refusal))

    async def leave(self, way: Unload | Restart | End) -> Refused | None:
        checkpoint = self._checkpoint()
        checkpoint.leave, checkpoint.needs_close_out = way, self.needs_close_out
        assert self._last
        await self._last.wait()
        if self._last.answer:
            self.left = way
        return self._last.refusal

    def detach(self) -> None:
        """Without a cycle, an instance's memory is reused while the processor still caches it."""
        del self._on_fenced_out, self._park

    def _checkpoint(self) -> Checkpoint:
        if self._last is None or self._last.taken:
            self._last = self._commits.checkpoint.submit(Checkpoint(self._instance), self._written)
        return self._last.request

    def _written(self, ticket: Ticket[Checkpoint, bool]) -> None:
        if ticket.refusal:
            self._refusal = ticket.refusal
        elif not ticket.answer:
            self._on_fenced_out()
            for entry in ticket.request.entries.values() if self.intents else ():
                if entry.state == Outcome.COMPLETED or not entry.may_have_effect:
                    self._hand_in(LateOutcome(self._instance, entry, self.intents))

    def _hand_in(self, late: LateOutcome) -> None:
        """Another process has the instance now, and takes the attempt for one with no answer."""

        def again_if_asked(ticket: Ticket[LateOutcome, bool]) -> None:
            if ticket.answer is False:
                asyncio.get_running_loop().call_later(HAND_IN_AGAIN_SECONDS, self._hand_in, late)

        self._commits.late.submit(late, again_if_asked)
