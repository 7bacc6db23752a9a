"""File locks. The kernel drops them when their holder dies, so none is ever stale."""

import asyncio
import fcntl
import os
from io import FileIO
from pathlib import Path

POLL_SECONDS = 0.02


def open_lock(path: Path) -> FileIO:
    """Closing the file releases the lock, unless a child has inherited it."""
    return FileIO(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+")


def try_lock(file: FileIO, *, shared: bool = False) -> bool:
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


async def lock(file: FileIO, *, shared: bool = False) -> None:
    # A blocking flock in a thread could not be cancelled.
    while True:
        if try_lock(file, shared=shared):
            return
        await asyncio.sleep(POLL_SECONDS)
