"""Slots that do not stand idle while the intent of a step that must happen once is committed."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar

intent_check: ContextVar[Callable[[], Awaitable[None]]] = ContextVar("intent_check")
"""Inside a call that holds one of `OverlappingSlots`: what it must await before its effect."""


class LookaheadSlots(asyncio.Semaphore):
    """For a receiver that drops repeats: a step commits its intent while it waits for a slot.

    A crash may then mark a step that never called, which costs nothing if it can be called again.
    """

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.next_in_line = asyncio.Semaphore(size)
        """Held from the intent until the call, so at most `size` calls begin after a pause."""


class OverlappingSlots(asyncio.Semaphore):
    """For a call whose first part has no effect: it begins while its intent is committed."""
