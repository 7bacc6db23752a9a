"""What an instance can wait for as a row: a timer, a message, or the first of several waits."""

from __future__ import annotations

from collections.abc import Coroutine, Generator
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, cast

from msgspec import json

from fanfold.base import values
from fanfold.outcomes import Failed, TimedOut
from fanfold.workflows.race import Race
from fanfold_contracts.engine.durations import MAX_DURATION
from fanfold_store.messaging import inbox
from fanfold_store.messaging.waits import Option, Won

if TYPE_CHECKING:
    from fanfold.workflows.execution import Execution

T = TypeVar("T")


class Wait(Coroutine[Any, Any, T]):
    """Await it, or give it to `ctx.pick` or `ctx.all`. Until then nothing has happened."""

    def __init__(
        self,
        execution: Execution,
        name: str,
        kind: Any,
        timeout: timedelta | None,
        stoppable: bool,
    ) -> None:
        if timeout is not None and not (isinstance(timeout, timedelta) and timeout <= MAX_DURATION):
            raise Failed(f"The time of {name!r} must be a timedelta of up to 100 years.")
        self._execution = execution
        self._name = name
        self._decoder = values.decoder_for(kind)
        self._timeout = timeout
        self._stoppable = stoppable

    def _option(self, due_at: float | None) -> Option:
        """What the store is to look for."""
        return Option(self._name, due_at)

    async def _open(self, option: Option) -> Option:
        """Set in motion what it waits for. This comes before each look."""
        return option

    def _value(self, won: Won) -> T:
        if won.kind == "timeout":
            raise TimedOut(f"Nothing came for {self._name!r} in time.")
        if won.kind != "message":
            raise self._ended(json.decode(won.body))
        return cast(T, self._execution.journal.read(self._name, self._decoder, bytes(won.body)))

    def _ended(self, error: str | None) -> Exception:
        return Failed(error)

    @cached_property
    def _alone(self) -> Coroutine[Any, Any, T]:
        async def alone() -> T:
            return cast(T, (await Race(self._execution, self._name, [self]).run())[1])

        return alone()

    def __await__(self) -> Generator[Any, None, T]:
        return self._alone.__await__()

    def send(self, value: Any) -> Any:
        return self._alone.send(value)

    def throw(self, *error: Any) -> Any:
        return self._alone.throw(*error)

    def close(self) -> None:
        self._alone.close()


class TimerWait(Wait[None]):
    def _value(self, won: Won) -> None:
        return None


class MessageWait(Wait[T]):
    def __init__(
        self,
        execution: Execution,
        name: str,
        kind: Any,
        timeout: timedelta | None,
        stoppable: bool,
        topic: str,
    ) -> None:
        super().__init__(execution, name, kind, timeout, stoppable)
        self._topic = values.checked_name(topic, "A topic")

    def _option(self, due_at: float | None) -> Option:
        return Option(self._name, due_at, inbox.of_message(self._topic))
