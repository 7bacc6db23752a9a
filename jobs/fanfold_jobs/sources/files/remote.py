"""Orders or customers from a file on a server. No row is read until the whole file is here."""

import asyncio
import io
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from fanfold.connectors.files.batches import batches_in, format_of
from fanfold.connectors.files.key import RowKey
from fanfold.connectors.files.options import FileOptions
from fanfold.connectors.redaction import redactor_of
from fanfold.outcomes import Failed, TryAgain
from fanfold_contracts.engine.pages import Page, Row
from fanfold_jobs.calls.endpoint import Endpoint
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.calls.secrets import read_secrets
from fanfold_jobs.jobfile import definition
from fanfold_jobs.sources.files.download import SCHEMES, Download
from fanfold_jobs.sources.source import pages_of
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.scope import Scope
from fanfold_jobs.templates.text import Text


class RemoteSource:
    def __init__(
        self,
        job_name: str,
        source: definition.Source,
        file: FileOptions,
        scope: Scope,
        pools: Pools,
    ) -> None:
        endpoint = Endpoint(job_name, source.call, scope, pools, SCHEMES)
        self.retry, self.rate = source.call.retry, endpoint.rate
        self.secrets = endpoint.secrets
        private_key = None
        if file.private_key:
            template = Text(file.private_key, Scope(scope.at("private_key").key, ("secret",)))
            self.secrets = sorted({*self.secrets, *template.secrets})
            private_key = partial(_with_secrets, template)
        self._download = Download(
            endpoint, host_key=file.host_key, private_key=private_key, max_age=file.max_age
        )
        self._file, self._expect, self._name = file, source.expect, scope.key
        self._endpoint, self._key = endpoint, RowKey(source.key, scope.at("key").key)

    def pages(self, variables: Variables, cursor: str | None) -> AsyncIterator[Page]:
        return pages_of(self._batches(variables), self._expect, self._name)

    async def _batches(self, variables: Variables) -> AsyncGenerator[list[Row], None]:
        with await self._downloaded(variables) as opened:
            name = self._endpoint.request(variables, None, None).url.name
            kind = self._file.format or format_of(name) or "csv"
            try:
                async with aclosing(batches_in(opened, self._file, kind, self._key)) as batches:
                    async for rows in batches:
                        yield rows
            except (Failed, TryAgain) as trouble:
                # A reason may quote the file, and an error page may quote the request.
                reason = redactor_of(read_secrets(self.secrets)).redact(str(trouble))
                raise type(trouble)(f"{self._name}: {reason}") from None

    async def _downloaded(self, variables: Variables) -> io.BufferedReader:
        """It has no name once it is open, so a process killed while loading leaves no copy."""
        try:
            with TemporaryDirectory(prefix="fanfold-") as folder:
                await self._download.to(variables, target := Path(folder, "download"))
                return await asyncio.to_thread(lambda: target.open("rb"))
        except OSError as error:
            cause = str(error.strerror).lower()
            raise TryAgain(f"{self._name}: no room for the file ({cause}); set TMPDIR") from None


def _with_secrets(template: Text) -> str:
    return template.render({"secret": read_secrets(sorted(template.secrets))})
