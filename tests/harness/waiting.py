"""Waiting for a condition under a deadline."""

import asyncio
import inspect
from time import monotonic


async def until(condition, seconds=60, what=None, every=0.03):
    """Return the first true value of `condition()`, which may be async."""
    deadline = monotonic() + seconds
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        if monotonic() > deadline:
            raise AssertionError(f"After {seconds} s, still waiting for {what or condition}.")
        await asyncio.sleep(every)
