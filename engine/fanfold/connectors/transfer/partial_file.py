"""A file that is being downloaded. It has a temporary name until it is known to be whole."""

import asyncio
import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, Self

from fanfold.connectors.transfer.options import TransferOptions, check_age
from fanfold.outcomes import Failed, TryAgain
from fanfold_contracts.engine.limits import MIB

_WRITTEN_AT_ONCE = 1 * MIB


class Stat(NamedTuple):
    """As much as a server says about a file."""

    size: int | None
    modified: datetime | None


UNKNOWN = Stat(None, None)


class PartialFile:
    """Takes the bytes of a download, and becomes the target once they are all there."""

    def __init__(self, target: Path, options: TransferOptions) -> None:
        self.size = 0
        self.stated = UNKNOWN
        self._target, self._options = target, options
        self._temporary = target.parent / f".fanfold-{secrets.token_hex(8)}.part"
        self._unwritten = bytearray()

    def __enter__(self) -> Self:
        with self._on_disk():
            self._file = self._temporary.open("xb")
        return self

    def __exit__(self, *_: object) -> None:
        self._temporary.unlink(missing_ok=True)
        with suppress(OSError):
            self._file.close()

    def expect(self, stated: Stat) -> None:
        """Refuse a file that is too old or too large before any of it is read."""
        self.stated = stated
        check_age(stated.modified, self._options.max_age)
        self._check_size(stated.size or 0)

    async def write(self, data: bytes) -> None:
        self.size += len(data)
        self._check_size(self.size)
        self._unwritten += data
        if len(self._unwritten) >= _WRITTEN_AT_ONCE:
            with self._on_disk():
                await asyncio.to_thread(self._file.write, self._unwritten)
            self._unwritten = bytearray()

    def confirm(self, afterwards: Stat) -> None:
        """A mailbox takes a file away once it has been read, and then has nothing to say of it."""
        if afterwards not in (self.stated, UNKNOWN):
            raise TryAgain("the file changed while it was read: it may still be being uploaded")
        if self.stated.size not in (None, self.size):
            raise TryAgain(f"{self.size:,} bytes came of a file of {self.stated.size:,}")

    async def keep(self) -> None:
        with self._on_disk():
            await asyncio.to_thread(self._write_through)
            self._temporary.replace(self._target)

    def _write_through(self) -> None:
        self._file.write(self._unwritten)
        self._file.flush()
        os.fsync(self._file.fileno())

    def _check_size(self, size: int) -> None:
        if size > self._options.max_bytes:
            raise Failed(f"the file is larger than {self._options.max_bytes:,} bytes")

    @contextmanager
    def _on_disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            kind = TryAgain if error.errno in (errno.ENOSPC, errno.EDQUOT) else Failed
            raise kind(f"cannot write {self._target}: {str(error.strerror).lower()}") from None
