"""Child processes that end with their parent, however the parent ends.

The parent holds the only writing end of the child's stdin. The kernel closes it even after KILL.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from typing import Any

DRAIN_SECONDS = 30


def spawn(module: str, *arguments: str, **options: Any) -> "subprocess.Popen[bytes]":
    """Run a module that calls `exit_with_parent`. Ctrl-C reaches only the parent."""
    # -P keeps files in the user's folder from shadowing the modules that the child imports.
    command = [sys.executable, "-P", "-m", module, *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True, **options)


def exit_with_parent() -> None:
    """Send this process TERM once its parent has gone, and KILL if that does not end it."""

    def watch() -> None:
        while os.read(0, 1024):
            pass
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(DRAIN_SECONDS)
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, name="parent watch", daemon=True).start()
