"""Calling a user's function, whether it is a coroutine or blocks."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import closing
from contextvars import copy_context
from functools import lru_cache, partial
from queue import SimpleQueue
from threading import Thread
from types import MethodType
from typing import Any

from fanfold.outcomes import Failed

_is_async_method = lru_cache(maxsize=1024)(inspect.iscoroutinefunction)


def awaitable(
    function: Callable[..., Any], arguments: tuple[object, ...]
) -> Callable[[], Awaitable[Any]]:
    if not callable(function):
        getattr(function, "close", lambda: None)()
        raise Failed("A step takes a function and its arguments, so that it can call it again.")
    call = partial(function, *arguments)
    if type(function) is MethodType and _is_async_method(function.__func__):
        return call
    return call if inspect.iscoroutinefunction(function) else partial(_in_a_thread, call)


class OneThread:
    """Makes calls in turn, in a thread of its own that ends after `close`."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        # In a pool, a call could begin long after its lease was checked, or hold up the exit.
        Thread(target=copy_context().run, args=(self._serve,), daemon=True).start()

    def call_soon(self, call: Callable[[], Any]) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()
        self._calls.put((call, future))
        return future

    async def call(self, call: Callable[[], Any]) -> Any:
        return await asyncio.wrap_future(self.call_soon(call))

    def close(self) -> None:
        self._calls.put(None)

    def _serve(self) -> None:
        for call, future in iter(self._calls.get, None):
            try:
                future.set_result(call())
            except (StopIteration, SystemExit) as error:
                future.set_exception(RuntimeError(f"The function raised {type(error).__name__}."))
            except BaseException as error:
                future.set_exception(error)


async def _in_a_thread(call: Callable[[], Any]) -> Any:
    with closing(OneThread()) as thread:
        result = await thread.call(call)
    return await result if inspect.isawaitable(result) else result
