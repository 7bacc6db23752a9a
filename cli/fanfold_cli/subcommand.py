"""Running an `async def` as a subcommand: the event loop, signals and the exit code."""

import asyncio
import functools
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from typing import Any

import click
import uvloop

from fanfold_cli.arguments import options
from fanfold_cli.display import output

Body = Callable[..., Awaitable[int | None]]


def command(*, until_stopped: bool = False) -> Callable[[Body], click.Command]:
    """The body returns its exit code, or None for 0. A signal cancels it.

    For a command that runs `until_stopped`, a signal is the ordinary way to end.
    """

    def declare(body: Body) -> click.Command:
        @functools.wraps(body)
        def invoke(**arguments: Any) -> None:
            output.send_logs_to_stderr()
            code = uvloop.run(_interruptible(body(**arguments), until_stopped))
            # Here click still deals with a closed pipe; at the interpreter's exit nobody would.
            sys.stdout.flush()
            sys.exit(code)

        return options.common(click.command()(invoke))

    return declare


async def _interruptible(body: Awaitable[int | None], until_stopped: bool) -> int:
    task = asyncio.ensure_future(body)
    received: list[int] = []

    def interrupt(number: int) -> None:
        if received and number == signal.SIGINT:
            # Services and servers notice that this process has gone, and stop by themselves.
            output.stderr.show_cursor()
            os._exit(128 + number)
        if not received:
            task.cancel()
        received.append(number)

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, interrupt, number)
    try:
        return await task or 0
    except asyncio.CancelledError:
        if not received:
            raise
        return 0 if until_stopped else 128 + received[0]
