"""The private PostgreSQL."""

import asyncio
import os
import pwd
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import asyncpg

from fanfold_cli.local import paths, programs
from fanfold_cli.local.access import HOST, USER
from fanfold_cli.local.runner import LaunchSpec
from fanfold_cli.local.server import LocalServer
from fanfold_contracts.engine.errors import FanfoldError

_CONFIG = (
    f"listen_addresses = '{HOST}'",
    "unix_socket_directories = ''",
    "max_connections = 200",
    "fsync = on",
    "synchronous_commit = on",
    "shared_buffers = 512MB",
    "work_mem = 16MB",
    "max_wal_size = 2GB",
    "checkpoint_timeout = 15min",
    "random_page_cost = 1.1",
    # The hot tables turn over in seconds, and compiling a short statement costs more than it saves.
    "autovacuum_naptime = 10s",
    "jit = off",
    "timezone = 'UTC'",
)
_ENVIRONMENT = {"PATH": os.defpath, "LC_ALL": "C"}


class Postgres(LocalServer):
    name = "PostgreSQL"
    ports_needed = 1

    @property
    def url(self) -> str:
        return f"postgresql://{USER}:{self._access.password}@{HOST}:{self.port}/postgres"

    async def _prepare(self, folder: int, running: int) -> LaunchSpec:
        binaries = self.binaries or await programs.installed() / "bin"
        account = _account()
        # Through the descriptor, `nobody` reaches the folder even below one that only root enters.
        inside = f"/proc/self/fd/{folder}" if account and sys.platform == "linux" else self.folder
        if not (self.folder / "data").exists():
            await asyncio.to_thread(self._create, binaries, Path(inside), [folder, running])
        # No process of this server is left, but after a crash its pid may be another's.
        (self.folder / "data/postmaster.pid").unlink(missing_ok=True)
        lines = [*_CONFIG, f"port = {self.port}", *self.config, ""]
        paths.write_file(self.folder / "postgresql.conf", "\n".join(lines), 0o644)
        arguments = ["-D", f"{inside}/data", f"--config-file={inside}/postgresql.conf"]
        return LaunchSpec(
            commands=[[str(binaries / "postgres"), *arguments]],
            environment=_ENVIRONMENT,
            # TERM would wait for idle clients.
            stop_signal=signal.SIGINT,
            account=account,
        )

    def _create(self, binaries: Path, inside: Path, inherited: list[int]) -> None:
        """Make the cluster beside its place and move it in, so that none is ever half made."""
        draft = self.folder / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        paths.make_folder(draft, 0o700)
        paths.write_file(draft / "password", self._access.password)
        user, group = _account() or (None, None)
        if user is not None and group is not None:
            os.chown(draft / "password", user, group)
            os.chown(draft, user, group)
        options = [f"--username={USER}", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]
        folders = [f"--pgdata={inside}/draft/data", f"--pwfile={inside}/draft/password"]
        try:
            subprocess.run(
                [binaries / "initdb", *options, *folders],
                env=_ENVIRONMENT,
                cwd="/",
                user=user,
                group=group,
                extra_groups=None if user is None else [],
                pass_fds=inherited,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=True,
            )
        except subprocess.CalledProcessError as failure:
            reason = " ".join(failure.stderr.decode(errors="replace").split())
            raise FanfoldError(f"The local PostgreSQL could not be created ({reason}).") from None
        except PermissionError:
            raise FanfoldError(
                f"PostgreSQL's account may not run the programs in {binaries}; name a folder that"
                " everyone can read in FANFOLD_CACHE."
            ) from None
        (draft / "data").rename(self.folder / "data")
        shutil.rmtree(draft)

    async def _accepts_login(self) -> bool:
        try:
            connection = await asyncpg.connect(self.url, timeout=5, ssl=False)
        except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError):
            return False
        await connection.close()
        return True


def _account() -> tuple[int, int] | None:
    """PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return None
    nobody = pwd.getpwnam("nobody")
    return nobody.pw_uid, nobody.pw_gid
