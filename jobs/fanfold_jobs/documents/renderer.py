"""The processes that render PDFs, so that a slow page or a crash holds up no other record."""

import asyncio
import os
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from msgspec import msgpack

from fanfold.outcomes import Failed, MissingCode
from fanfold_contracts.engine.limits import MIB

PROCESSES = min(os.cpu_count() or 1, 4)
PROCESSOR_SECONDS = 30
MEMORY_BYTES = 1024 * MIB
PDF_BYTES = 32 * MIB
IDLE_SECONDS = 60
# A process keeps the images and fonts of this many documents, so that they are sent only once.
RESOURCE_SETS = 4
NOT_INSTALLED = "[documents] needs the extra pdf: pip install 'fanfold[pdf]'."

Resources = Mapping[str, bytes]


def is_installed() -> bool:
    return all(map(find_spec, ("plutoprint", "font_roboto", "fontTools")))


class _Died(Exception):
    """The process has ended without an answer."""


class Renderer:
    """Starts processes as they are needed, and ends those that have been idle for a while."""

    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(PROCESSES)
        self._idle: dict[_Worker, asyncio.TimerHandle] = {}

    async def render(self, html: str, folder: str, resources: Resources) -> bytes:
        """Links count from `folder`. Raises Failed."""
        async with self._slots:
            if self._idle:
                worker, timer = self._idle.popitem()
                timer.cancel()
                # It may have been killed, or worn out by earlier pages, so a new one gets a try.
                with suppress(_Died):
                    return await self._render_on(worker, html, folder, resources)
            try:
                return await self._render_on(await _Worker.start(), html, folder, resources)
            except _Died:
                raise Failed(
                    f"the renderer crashed, or needed over {MEMORY_BYTES // MIB:,} MiB of memory"
                ) from None

    async def close(self) -> None:
        workers = list(self._idle)
        for worker in workers:
            self._retire(worker)
        await asyncio.gather(*(worker.process.wait() for worker in workers))

    async def _render_on(
        self, worker: "_Worker", html: str, folder: str, resources: Resources
    ) -> bytes:
        try:
            answer = await worker.render(html, folder, resources)
        except BaseException:
            worker.kill()
            raise
        loop = asyncio.get_running_loop()
        self._idle[worker] = loop.call_later(IDLE_SECONDS, self._retire, worker)
        if isinstance(answer, str):
            raise Failed(answer)
        return answer

    def _retire(self, worker: "_Worker") -> None:
        self._idle.pop(worker).cancel()
        worker.kill()


class _Worker:
    """One process that runs `worker.py`, which describes the messages."""

    def __init__(self, process: asyncio.subprocess.Process, fonts: TemporaryDirectory[str]) -> None:
        self.process, self._fonts = process, fonts
        self._sent: dict[int, Resources] = {}
        self._sets_sent = 0

    @classmethod
    async def start(cls) -> Self:
        if not is_installed():
            raise MissingCode(NOT_INSTALLED)
        fonts = TemporaryDirectory(prefix="fanfold-fonts-", ignore_cleanup_errors=True)
        process = await asyncio.create_subprocess_exec(
            # As a script, since importing its package would take a second and 60 MB.
            *(sys.executable, "-P", str(Path(__file__).with_name("worker.py")), fonts.name),
            *map(str, (PROCESSOR_SECONDS, MEMORY_BYTES, PDF_BYTES)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env={name: it for name, it in os.environ.items() if not name.startswith("FANFOLD_")},
            limit=MIB,
            # Ctrl-C is for the service, which lets the open pages finish.
            start_new_session=True,
        )
        worker = cls(process, fonts)
        try:
            await worker._answer()
        except BaseException as error:
            worker.kill()
            if isinstance(error, _Died):
                raise MissingCode("the renderer does not start; the log says why") from None
            raise
        return worker

    async def render(self, html: str, folder: str, resources: Resources) -> bytes | str:
        """The PDF, or why there is none."""
        assert self.process.stdin
        place = next((at for at, it in self._sent.items() if it is resources), None)
        is_new = place is None
        place = self._sets_sent % RESOURCE_SETS if place is None else place
        try:
            request = msgpack.encode((html, folder, place, resources if is_new else None))
        except UnicodeError:
            return "a value is not valid Unicode"
        self._sent[place] = resources
        self._sets_sent += is_new
        if not self.process.stdin.is_closing():
            self.process.stdin.write(len(request).to_bytes(4) + request)
        return await self._answer()

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            self.process.kill()
        self._fonts.cleanup()

    async def _answer(self) -> bytes | str:
        assert self.process.stdout
        try:
            size = int.from_bytes(await self.process.stdout.readexactly(4))
            answer: bytes | str = msgpack.decode(await self.process.stdout.readexactly(size))
        except asyncio.IncompleteReadError:
            if await self.process.wait() == -signal.SIGPROF:
                raise Failed(f"rendering takes over {PROCESSOR_SECONDS} s") from None
            raise _Died from None
        return answer
