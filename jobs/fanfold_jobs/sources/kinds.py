"""What every kind of source offers, and which kind a job's table asks for."""

from collections.abc import AsyncIterator
from typing import Protocol

from fanfold_contracts.engine.pages import Page
from fanfold_contracts.engine.policies import Rate
from fanfold_contracts.engine.retry import Retry
from fanfold_jobs.calls.endpoint import Endpoint
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.jobfile import definition
from fanfold_jobs.sources.api.source import ApiSource
from fanfold_jobs.sources.files.local import LocalSource
from fanfold_jobs.sources.files.remote import RemoteSource
from fanfold_jobs.sources.python import PythonSource
from fanfold_jobs.sources.query import QuerySource
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.scope import Scope


class Source(Protocol):
    retry: Retry
    secrets: list[str]

    @property
    def rate(self) -> Rate | None: ...

    def pages(self, variables: Variables, cursor: str | None) -> AsyncIterator[Page]:
        """One try, from the cursor on. Raises TryAgain or Failed."""


def source_of(job_name: str, source: definition.Source, scope: Scope, pools: Pools) -> Source:
    if source.call.python:
        return PythonSource(job_name, source, scope, pools)
    if source.query:
        return QuerySource(job_name, source, source.query, scope, pools)
    if source.file and source.file.path is None:
        return RemoteSource(job_name, source, source.file, scope, pools)
    if source.file:
        return LocalSource(source, source.file, scope)
    return ApiSource(source, Endpoint(job_name, source.call, scope, pools), scope)
