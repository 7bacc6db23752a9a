"""What one rendering may spend. It runs on the event loop, so it has to end soon."""

import time
from collections.abc import Iterable, Iterator
from contextvars import ContextVar

from fanfold_contracts.engine.limits import TEMPLATE_OUTPUT_CHARACTERS
from fanfold_jobs.templates.values import Unrenderable

STEPS = 100_000
PROCESSOR_SECONDS = 0.5
# Text is counted each time it is built, and most of it passes through a few filters.
BUILT_CHARACTERS = 8 * TEMPLATE_OUTPUT_CHARACTERS


class Budget:
    """The steps, characters and processor time that one rendering has left."""

    def __init__(self) -> None:
        self._steps = STEPS
        self._characters = BUILT_CHARACTERS
        self._quick_until = time.monotonic() + 0.02
        self._slow_since: float | None = None

    def spend(self, *, steps: int = 1, characters: int = 0) -> None:
        self._steps -= steps
        self._characters -= characters
        check_size(characters)
        if self._characters < 0:
            raise Unrenderable("the template builds too much text")
        if self._steps < 0:
            raise Unrenderable(f"the template takes more than {STEPS:,} steps")
        if time.monotonic() > self._quick_until:
            # Processor time, so that a busy or frozen machine fails no record.
            used = time.thread_time()
            self._slow_since = self._slow_since or used
            if used - self._slow_since > PROCESSOR_SECONDS:
                raise Unrenderable("the template takes too long")


BUDGET: ContextVar[Budget] = ContextVar("budget")


def check_size(characters: int) -> None:
    if characters > TEMPLATE_OUTPUT_CHARACTERS:
        raise Unrenderable(f"the result is over {TEMPLATE_OUTPUT_CHARACTERS:,} characters long")


def charged(result: object) -> object:
    BUDGET.get().spend(characters=len(result) if isinstance(result, str | list | tuple) else 0)
    return result


def counted(items: Iterable[object]) -> Iterator[object]:
    budget = BUDGET.get()
    for item in items:
        budget.spend()
        yield item


def bounded_join(pieces: Iterable[str]) -> str:
    kept, size = [], 0
    for piece in pieces:
        size += len(piece)
        check_size(size)
        kept.append(piece)
    BUDGET.get().spend(characters=size)
    return "".join(kept)
