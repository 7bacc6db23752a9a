"""Orders or customers from a file."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from fanfold.connectors.files.key import Key
from fanfold.connectors.files.local_path import LocalPath
from fanfold.connectors.files.reading import batches_of
from fanfold.connectors.rows import pages_of
from fanfold.outcomes import Failed, TryAgain
from fanfold.templates.program import Variables
from fanfold.templates.scope import Scope
from fanfold_contracts import job
from fanfold_contracts.files import File
from fanfold_contracts.pages import Page, Row
from fanfold_contracts.policies import Rate


class LocalSource:
    def __init__(self, source: job.Source, file: File, scope: Scope) -> None:
        self.retry = source.call.retry
        self.rate: Rate | None = None
        self.secrets: list[str] = []
        self._file, self._expect, self._name = file, source.expect, scope.key
        self._path = LocalPath(file.path or "", file.folder, scope.at("file"))
        self._key = Key(source.key, scope.at("key"))

    def pages(self, variables: Variables, cursor: str | None) -> AsyncIterator[Page]:
        return pages_of(self._batches(variables), self._expect, self._name)

    async def _batches(self, variables: Variables) -> AsyncGenerator[list[Row], None]:
        path = self._path.render(variables)
        try:
            async with aclosing(batches_of(path, self._file, self._key)) as batches:
                async for rows in batches:
                    yield rows
        except (Failed, TryAgain) as trouble:
            raise type(trouble)(f"{self._name}: {path}: {trouble}") from None
