"""The servers' programs, installed on first use."""

import asyncio
import subprocess
import sys
from pathlib import Path

from fanfold_cli.local import paths
from fanfold_cli.local.locks import lock, open_lock, try_lock
from fanfold_cli.processes import child_process
from fanfold_contracts.engine.errors import FanfoldError

PACKAGES = ("postgresql 18.*", "rabbitmq-server 4.2.*")
FOLDER = "postgresql-18-rabbitmq-4.2"


async def installed() -> Path:
    """The prefix that holds both servers."""
    prefix = paths.cache() / FOLDER
    # Written last, so an interrupted installation is never taken for a whole one.
    complete = prefix / ".complete"
    if complete.exists():
        return prefix
    paths.make_folder(prefix.parent, 0o755)
    with open_lock(prefix.parent / "install.lock") as turn:
        if not try_lock(turn):
            print("Waiting for another command to install the local servers.", file=sys.stderr)
            await lock(turn)
        if not complete.exists():
            await _install(prefix, turn.fileno())
            complete.touch()
    return prefix


async def _install(prefix: Path, turn: int) -> None:
    # A process of its own can have another umask, and can be stopped in mid-download.
    with child_process.spawn(
        "fanfold_cli.local.installer",
        str(prefix),
        *PACKAGES,
        umask=0o022,
        pass_fds=[turn],
        stdout=subprocess.PIPE,
    ) as installer:
        assert installer.stdout
        try:
            reason = await asyncio.to_thread(installer.stdout.read)
            code = await asyncio.to_thread(installer.wait)
        finally:
            installer.kill()
    if code:
        raise FanfoldError(
            "PostgreSQL and RabbitMQ could not be installed from conda-forge"
            f" ({' '.join(reason.decode().split()) or f'exit code {code}'}); try again, or name"
            " your own servers in FANFOLD_DATABASE_URL and FANFOLD_BROKER_URL."
        )
