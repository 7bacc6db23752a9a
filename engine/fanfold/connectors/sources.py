"""What every kind of source offers, and which kind a job's table asks for."""

from collections.abc import AsyncIterator
from typing import Protocol

from fanfold.connectors.api_source import ApiSource
from fanfold.connectors.endpoint import Endpoint
from fanfold.connectors.files.remote_source import RemoteSource
from fanfold.connectors.files.source import LocalSource
from fanfold.connectors.pools import Pools
from fanfold.connectors.python.source import PythonSource
from fanfold.connectors.sql.source import QuerySource
from fanfold.templates.program import Variables
from fanfold.templates.scope import Scope
from fanfold_contracts import job
from fanfold_contracts.pages import Page
from fanfold_contracts.policies import Rate
from fanfold_contracts.retry import Retry


class Source(Protocol):
    retry: Retry
    secrets: list[str]

    @property
    def rate(self) -> Rate | None: ...

    def pages(self, variables: Variables, cursor: str | None) -> AsyncIterator[Page]:
        """One try, from the cursor on. Raises TryAgain or Failed."""


def source_of(job_name: str, source: job.Source, scope: Scope, pools: Pools) -> Source:
    if source.call.python:
        return PythonSource(job_name, source, scope, pools)
    if source.query:
        return QuerySource(job_name, source, source.query, scope, pools)
    if source.file and source.file.path is None:
        return RemoteSource(job_name, source, source.file, scope, pools)
    if source.file:
        return LocalSource(source, source.file, scope)
    return ApiSource(source, Endpoint(job_name, source.call, scope, pools), scope)
