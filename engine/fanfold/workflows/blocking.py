"""Calling a user's function, whether it is a coroutine or blocks."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextvars import copy_context
from functools import partial
from threading import Thread
from typing import Any

from fanfold.outcomes import Failed


def awaitable(
    function: Callable[..., Any], arguments: tuple[object, ...]
) -> Callable[[], Awaitable[Any]]:
    if not callable(function):
        getattr(function, "close", lambda: None)()
        raise Failed("A step takes a function and its arguments, so that it can call it again.")
    call = partial(function, *arguments)
    return call if inspect.iscoroutinefunction(function) else partial(_in_a_thread, call)


async def _in_a_thread(call: Callable[[], Any]) -> Any:
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(call())
        except (StopIteration, SystemExit) as error:
            future.set_exception(RuntimeError(f"The function raised {type(error).__name__}."))
        except BaseException as error:
            future.set_exception(error)

    # In a pool, a call could begin long after its lease was checked, and would hold up the exit.
    Thread(target=copy_context().run, args=(run,), daemon=True).start()
    result = await asyncio.wrap_future(future)
    return await result if inspect.isawaitable(result) else result
