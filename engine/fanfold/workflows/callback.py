"""Work in an outside system, which reports back to a bookmark."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from secrets import token_urlsafe
from typing import TypeVar

from fanfold.base import values
from fanfold.base.threads import awaitable
from fanfold.outcomes import TryAgain, outcome_of
from fanfold.workflows.race import Wait
from fanfold.workflows.step import Step
from fanfold.workflows.step_settings import StepSettings
from fanfold_store.messaging import inbox
from fanfold_store.messaging.callbacks import Bookmark
from fanfold_store.messaging.waits import Option

T = TypeVar("T")

PATH = "/callbacks"


@dataclass(frozen=True)
class Callback:
    """Whoever has one of these can report, so keep it out of logs."""

    token: str = field(repr=False)
    """The `correlation_id` of a report by broker."""
    url: str = field(repr=False)
    """POST the result here as JSON, or the reason for a failure to `url + "/fail"`."""


class CallbackWait(Wait[T]):
    start: Callable[..., object]
    arguments: tuple[object, ...]
    settings: StepSettings

    def _option(self, due_at: float | None) -> Option:
        execution, entry = self._execution, f"{self._name} (token)"
        if not execution.journal.has_ended(entry):
            token = token_urlsafe(32)
            execution.journal.complete(entry, token)
            execution.journal.bookmark(Bookmark(token, execution.fence.id, due_at))
        token = execution.journal.result(entry, values.decoder_for(str))
        return Option(self._name, due_at, inbox.of_callback(token), token=token)

    async def _open(self, option: Option) -> Option:
        execution, entry, token = self._execution, f"{self._name} (start)", str(option.token)
        callback = Callback(token, f"{execution.runtime.public_url()}{PATH}/{token}")

        async def start() -> None:
            try:
                await awaitable(self.start, (callback, *self.arguments))()
            except Exception as error:
                raise _without(token, error) from None

        if not execution.journal.has_ended(entry):
            await Step(execution, entry, start, self.settings).run()
        execution.journal.result(entry, values.decoder_for(None))
        return option


def _without(token: str, error: Exception) -> Exception:
    """An error may quote the request, and its words are shown while the callback is still open."""
    if (words := str(error).replace(token, "[secret]")) == str(error):
        return error
    if outcome_of(error) or isinstance(error, TryAgain):
        error.args = (words,)
        return error
    return TryAgain(f"{type(error).__name__}: {words}")
