"""The bucket or folder that `FANFOLD_FILES_URL` names."""

import asyncio
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from yarl import URL

from fanfold.outcomes import MissingCode
from fanfold_contracts.engine.errors import UsageError


class FileUnavailable(MissingCode):
    """A person must mend the cause, so a record waits for that as it would for missing code."""


class ObjectStore:
    """Holds each file as `namespace/digest`. obstore itself retries an error that may pass."""

    def __init__(self, url: str, namespace: str) -> None:
        try:
            from obstore.store import from_url
        except ImportError:
            raise UsageError(
                "FANFOLD_FILES_URL needs the extra cloud: pip install 'fanfold[cloud]'."
            ) from None
        self._prefix = f"{namespace}/"
        self._folder = Path(URL(url).path, namespace) if url.startswith("file:") else None
        try:
            self._store = from_url(url, mkdir=True) if self._folder else from_url(url)
        except Exception as error:
            raise UsageError(f"FANFOLD_FILES_URL cannot be used: {_words_of(error)}") from None

    async def put(self, digest: str, content: bytes) -> None:
        with _explained("store a file in"):
            await self._store.put_async(self._prefix + digest, content, use_multipart=False)
            if self._folder:
                # obstore leaves a local file in the system's cache, which a power cut would lose.
                await asyncio.to_thread(_sync, self._folder / digest, self._folder)

    async def get(self, digest: str) -> bytes:
        with _explained("read a file from"):
            found = await self._store.get_async(self._prefix + digest)
            return bytes(await found.bytes_async())

    async def delete(self, digests: Sequence[str]) -> None:
        with _explained("delete a file from"):
            try:
                await self._store.delete_async([self._prefix + each for each in digests])
            except FileNotFoundError:
                # Only some stores take this amiss, and they do not say which files are left.
                for digest in digests if len(digests) > 1 else ():
                    await self.delete([digest])


def _sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _explained(action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise FileUnavailable(f"Cannot {action} FANFOLD_FILES_URL: {_words_of(error)}") from None


def _words_of(error: Exception) -> str:
    """A URL's query may hold a signature, and a server's XML may repeat the request's headers."""
    words = re.sub(r"\?[^\s)]+", "", str(error).partition("\n\nDebug source")[0].partition("<")[0])
    return " ".join(words.split())
