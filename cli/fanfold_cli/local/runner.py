"""The process that runs one server for as long as anybody uses it.

Every user holds a shared lock on one file. When the runner can lock that file exclusively they
have all gone, by exit or by KILL, and it stops the server. TERM does the same, and USR1 kills it.
"""

import ctypes
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil

from fanfold_cli.local.locks import open_lock, try_lock

STOP_SECONDS = 60
_PR_SET_PDEATHSIG = 1


class LaunchSpec(msgspec.Struct, frozen=True, kw_only=True):
    commands: list[list[str]]
    """Started in this order and stopped in the reverse."""
    environment: dict[str, str]
    stop_signal: int
    account: tuple[int, int] | None = None
    """The user and group to run as."""


def launch(spec: LaunchSpec, command: list[str], inherited: list[int]) -> "subprocess.Popen[bytes]":
    def end_with_runner() -> None:
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    user, group = spec.account or (None, None)
    return subprocess.Popen(
        command,
        env=spec.environment,
        cwd="/",
        stdin=subprocess.DEVNULL,
        pass_fds=inherited,
        user=user,
        group=group,
        extra_groups=[] if spec.account else None,
        umask=0o077,
        preexec_fn=end_with_runner,
    )


def stop(child: "subprocess.Popen[bytes]", how: int) -> None:
    if child.poll() is not None:
        return
    # PostgreSQL's backends and Erlang's ports leave the process group, so walk the tree.
    family = psutil.Process(child.pid).children(recursive=True)
    child.send_signal(how)
    with suppress(subprocess.TimeoutExpired):
        child.wait(STOP_SECONDS)
    child.kill()
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    child.wait()


def run_while_used(spec: LaunchSpec, users_path: Path, inherited: list[int]) -> None:
    received: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1):
        signal.signal(number, lambda number, _: received.append(number))
    # The exclusive lock is held to the end, so a newcomer waits and then starts the server afresh.
    with open_lock(users_path) as users:
        children = [launch(spec, command, inherited) for command in spec.commands]
        while not received and all(child.poll() is None for child in children):
            if try_lock(users):
                break
            time.sleep(0.05)
        for child in reversed(children):
            stop(child, signal.SIGKILL if signal.SIGUSR1 in received else spec.stop_signal)
        os._exit(0)


if __name__ == "__main__":
    spec = msgspec.json.decode(sys.stdin.buffer.read(), type=LaunchSpec)
    run_while_used(spec, Path(sys.argv[1]), [int(descriptor) for descriptor in sys.argv[2:]])
