"""One service as a child process."""

import asyncio
import os
import signal
import subprocess
import threading
import time

from fanfold_cli.display.output import note
from fanfold_cli.display.text import ERROR_PREFIX
from fanfold_cli.processes import child_process

SERVICES = ("management", "processing", "send")


class ServiceProcess:
    """Runs `fanfold serve` for one service, and relays its log to this command's stderr."""

    def __init__(self, service: str, log_level: str) -> None:
        self.service = service
        self._began = time.monotonic()
        self._error: str | None = None
        # URLs travel in the environment. With none there, the child joins the private servers as
        # a user of its own, so they stay up while it drains.
        environment = dict(os.environ)
        if service != "management":
            environment.pop("FANFOLD_HTTP", None)
        self._process = child_process.spawn(
            *("fanfold_cli", "serve", service, "--tethered", f"--log-level={log_level}"),
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        self.pid = self._process.pid
        self._relay = threading.Thread(target=self._relay_log, daemon=True)
        self._relay.start()

    @property
    def ended(self) -> bool:
        return self._process.poll() is not None and not self._relay.is_alive()

    @property
    def age(self) -> float:
        return time.monotonic() - self._began

    @property
    def exit_reason(self) -> str:
        """Why the process ended, as a sentence."""
        code = self._process.returncode
        return self._error or (
            f"It got signal {-code} ({signal.strsignal(-code)})."
            if code < 0
            else f"Its exit code was {code}."
        )

    async def stop(self) -> None:
        self._process.terminate()
        try:
            await asyncio.to_thread(self._process.wait, child_process.DRAIN_SECONDS)
        except subprocess.TimeoutExpired:
            note(f"The {self.service} service did not stop in time, and was killed.")
            self._process.kill()
        await asyncio.to_thread(self._relay.join)
        await asyncio.to_thread(self._process.communicate)

    def _relay_log(self) -> None:
        assert self._process.stdout
        for raw in self._process.stdout:
            line = raw.decode(errors="replace").rstrip()
            if line.startswith(ERROR_PREFIX):
                # The error is printed later and once, since all three services tend to share it.
                self._error = line.removeprefix(ERROR_PREFIX)
            else:
                note(line)
