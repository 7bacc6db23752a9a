"""Orders or customers from a file."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from fanfold.connectors.files.batches import batches_of
from fanfold.connectors.files.key import RowKey
from fanfold.connectors.files.options import FileOptions
from fanfold.outcomes import Failed, TryAgain
from fanfold_contracts.engine.pages import Page, Row
from fanfold_contracts.engine.policies import Rate
from fanfold_jobs.jobfile import definition
from fanfold_jobs.sources.files.local_path import LocalPath
from fanfold_jobs.sources.source import pages_of
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.scope import Scope


class LocalSource:
    def __init__(self, source: definition.Source, file: FileOptions, scope: Scope) -> None:
        self.retry = source.call.retry
        self.rate: Rate | None = None
        self.secrets: list[str] = []
        self._file, self._expect, self._name = file, source.expect, scope.key
        self._path = LocalPath(file.path or "", file.folder, scope.at("file"))
        self._key = RowKey(source.key, scope.at("key").key)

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
