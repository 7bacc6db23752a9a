"""A private server, shared by every process that names the same folder.

Three locks in the folder order them. `gate` is held to start or stop. `users` is shared by those
who need the server. `running` is inherited by the server's processes, so it is free only when the
last of them has gone.
"""

import asyncio
import os
import signal
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from io import FileIO
from pathlib import Path
from typing import ClassVar

import msgspec

from fanfold_cli.local import paths
from fanfold_cli.local.access import Access
from fanfold_cli.local.locks import lock, open_lock, try_lock
from fanfold_cli.local.runner import LaunchSpec
from fanfold_contracts.engine.errors import FanfoldError

START_SECONDS = 180
LAUNCHES = 3


class LocalServer(ABC):
    """Starts a server for its first user, and stops it after its last."""

    name: ClassVar[str]
    ports_needed: ClassVar[int]

    def __init__(
        self, folder: Path, *, config: Sequence[str] = (), binaries: Path | None = None
    ) -> None:
        """`config` holds further lines for the server's file; `binaries` replaces conda-forge's."""
        self.folder = folder.absolute()
        self.config = list(config)
        self.binaries = binaries
        self.log = self.folder / "server.log"
        self._share: FileIO | None = None
        self._runner: subprocess.Popen[bytes] | None = None

    @property
    @abstractmethod
    def url(self) -> str:
        """Known once the server has been started."""

    @property
    def port(self) -> int:
        return self._access.ports[0]

    @property
    def running(self) -> bool:
        with open_lock(self.folder / "running.lock") as running:
            return not try_lock(running, shared=True)

    async def start(self) -> None:
        """Become a user of the server, launch it unless it runs, and return once a login works."""
        paths.make_folder(self.folder.parent, 0o700)
        paths.make_folder(self.folder, 0o711)
        with open_lock(self.folder / "gate.lock") as gate:
            await lock(gate)
            self._share = self._share or open_lock(self.folder / "users.lock")
            await lock(self._share, shared=True)
            await self._bring_up()

    async def stop(self) -> None:
        """Cease to be a user. The last one waits until the server has shut down."""
        share, self._share = self._share, None
        if share is None:
            return
        with share, open_lock(self.folder / "gate.lock") as gate:
            await lock(gate)
            last = try_lock(share)
            share.close()
            if last:
                await self._wait_until_stopped()

    async def kill(self) -> None:
        """SIGKILL the server's processes, whoever uses them. `start` brings it back."""
        if self.running:
            os.kill(int((self.folder / "keeper.pid").read_text()), signal.SIGUSR1)
        await self._wait_until_stopped()

    @abstractmethod
    async def _prepare(self, folder: int, running: int) -> LaunchSpec:
        """Write the server's files. Its processes will inherit both descriptors."""

    @abstractmethod
    async def _accepts_login(self) -> bool: ...

    @property
    def _access(self) -> Access:
        return Access.read(self.folder)

    async def _bring_up(self) -> None:
        clock = asyncio.get_running_loop().time
        launches, deadline = 0, clock() + START_SECONDS
        while clock() < deadline:
            if not self.running:
                if launches == LAUNCHES:
                    break
                await self._launch()
                launches, deadline = launches + 1, clock() + START_SECONDS
            if await self._accepts_login():
                return
            await asyncio.sleep(0.05)
        raise FanfoldError(f"The local {self.name} did not start; {self.log} says why.")

    async def _launch(self) -> None:
        await self._wait_until_stopped()
        Access.choose(self.folder, self.ports_needed)
        if self.log.exists():
            self.log.replace(self.log.with_name("previous.log"))
        folder = os.open(self.folder, os.O_RDONLY)
        try:
            with open_lock(self.folder / "running.lock") as running:
                await lock(running)
                spec = await self._prepare(folder, running.fileno())
                self._start_runner(spec, [folder, running.fileno()])
        finally:
            os.close(folder)

    def _start_runner(self, spec: LaunchSpec, inherited: list[int]) -> None:
        paths.write_file(self.log, "")
        arguments = [str(self.folder / "users.lock"), *map(str, inherited)]
        with self.log.open("ab") as log:
            self._runner = subprocess.Popen(
                [sys.executable, "-P", "-m", "fanfold_cli.local.runner", *arguments],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=inherited,
                start_new_session=True,
            )
        paths.write_file(self.folder / "keeper.pid", str(self._runner.pid))
        assert self._runner.stdin
        with self._runner.stdin as pipe:
            pipe.write(msgspec.json.encode(spec))

    async def _wait_until_stopped(self) -> None:
        with open_lock(self.folder / "running.lock") as running:
            await lock(running, shared=True)
        if self._runner:
            self._runner.wait()
