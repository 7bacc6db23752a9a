"""Orders or customers from a query."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from fanfold_contracts.engine.pages import Row
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.calls.query import DatabaseUrl, Query, Sql
from fanfold_jobs.sources.source import SlowSourceTable, Source, StreamedSource
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.scope import Scope


class QuerySourceTable(SlowSourceTable, frozen=True, kw_only=True, tag="query"):
    chosen_by = ("database", "query")

    database: DatabaseUrl
    query: Sql

    def compile(self, scope: Scope, pools: Pools) -> Source:
        return QuerySource(self, scope, pools)


class QuerySource(StreamedSource):
    def __init__(self, table: QuerySourceTable, scope: Scope, pools: Pools) -> None:
        super().__init__(table, scope, pools)
        # A database never asks to slow down, so replicas have no throttling to share.
        self.rate = self.rate if table.rate else None
        self._query = Query(table, scope, pools)
        self.secrets = self._query.secrets

    async def _batches(self, variables: Variables) -> AsyncGenerator[list[Row], None]:
        statement = self._query.statement
        parameters = statement.parameters(variables)
        with self._query.database(variables) as database:
            async with aclosing(database.batches(statement.sql, parameters, self._row_key)) as read:
                async for rows in read:
                    yield rows
