"""The private RabbitMQ."""

import asyncio
import os
import secrets
import shutil
import signal
import subprocess
from pathlib import Path

import aio_pika

from fanfold_cli.local import paths, programs
from fanfold_cli.local.access import HOST, USER
from fanfold_cli.local.runner import LaunchSpec
from fanfold_cli.local.server import LocalServer
from fanfold_contracts.engine.errors import FanfoldError

# The data belongs to the node's name, so it must not follow the machine's.
_NODE = "fanfold@localhost"
_NO_BUSY_WAITING = "+sbwt none +sbwtdcpu none +sbwtdio none"


class RabbitMQ(LocalServer):
    name = "RabbitMQ"
    ports_needed = 3

    @property
    def url(self) -> str:
        return f"amqp://{USER}:{self._access.password}@{HOST}:{self.port}/"

    async def ctl(self, *arguments: str) -> str:
        """Run `rabbitmqctl` against this node, and return what it printed."""
        scripts, environment = await self._installation()
        result = await asyncio.to_thread(
            subprocess.run,
            [str(scripts / "rabbitmqctl"), *arguments],
            env=environment,
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if result.returncode:
            raise FanfoldError(f"rabbitmqctl failed ({' '.join(result.stderr.split())}).")
        return result.stdout

    async def _prepare(self, folder: int, running: int) -> LaunchSpec:
        scripts, environment = await self._installation()
        paths.make_folder(self.folder / "data", 0o700)
        lines = [
            f"listeners.tcp.1 = {HOST}:{self.port}",
            f"distribution.listener.interface = {HOST}",
            f"default_user = {USER}",
            f"default_pass = {self._access.password}",
            "log.console.level = warning",
            *self.config,
        ]
        paths.write_file(self.folder / "rabbitmq.conf", "\n".join([*lines, ""]))
        paths.write_file(self.folder / "enabled_plugins", "[].\n")
        paths.write_file(self.folder / ".erlang.cookie", secrets.token_hex(24))
        # An epmd that Erlang starts by itself would outlive the node.
        epmd = shutil.which("epmd", path=environment["PATH"]) or "epmd"
        return LaunchSpec(
            commands=[[epmd], [str(scripts / "rabbitmq-server")]],
            environment=environment,
            stop_signal=signal.SIGTERM,
        )

    async def _installation(self) -> tuple[Path, dict[str, str]]:
        if self.binaries:
            scripts, path = self.binaries, os.environ.get("PATH", os.defpath)
        else:
            prefix = await programs.installed()
            scripts, path = prefix / "lib/rabbitmq/sbin", f"{prefix}/bin:{os.defpath}"
        _, distribution_port, epmd_port = self._access.ports
        return scripts, {
            "PATH": path,
            "HOME": str(self.folder),
            "LC_ALL": "C.UTF-8",
            "ERL_EPMD_ADDRESS": HOST,
            "ERL_EPMD_PORT": str(epmd_port),
            "ERL_FLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            "ERL_CRASH_DUMP_SECONDS": "0",
            "RABBITMQ_NODENAME": _NODE,
            "RABBITMQ_DIST_PORT": str(distribution_port),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "data"),
            "RABBITMQ_LOG_BASE": str(self.folder / "data"),
            "RABBITMQ_LOGS": "-",
            "RABBITMQ_CONFIG_FILE": str(self.folder / "rabbitmq.conf"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(self.folder / "advanced.config"),
            "RABBITMQ_CONF_ENV_FILE": str(self.folder / "rabbitmq-env.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.folder / "enabled_plugins"),
            # With this the script becomes the Erlang VM, rather than its parent.
            "RABBITMQ_ALLOW_INPUT": "true",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": f"-noinput {_NO_BUSY_WAITING}",
        }

    async def _accepts_login(self) -> bool:
        try:
            # The client logs an error for each refused connection, so knock first.
            _, knock = await asyncio.open_connection(HOST, self.port)
            knock.close()
            connection = await aio_pika.connect(self.url, timeout=5)
        except (OSError, aio_pika.AMQPException):
            return False
        await connection.close()
        return True
