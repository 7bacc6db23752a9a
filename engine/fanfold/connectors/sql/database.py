"""Queries in the steps of one's own workflow."""

from collections.abc import AsyncIterator, Mapping
from datetime import timedelta
from typing import Self

from fanfold.connectors.files.key import RowKey
from fanfold.connectors.rows import as_pages
from fanfold.connectors.sql.queries import QueryPool
from fanfold_contracts.engine.pages import Page


class Database:
    """A pool of connections to `url`: `postgresql://…`, or SQLAlchemy's with an async driver."""

    def __init__(
        self, url: str, *, connections: int = 4, timeout: timedelta = timedelta(minutes=5)
    ) -> None:
        self._pool = QueryPool(url, connections=connections, timeout=timeout)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._pool.close()

    def pages(
        self, sql: str, parameters: Mapping[str, object] | None = None, *, key: str = "id"
    ) -> AsyncIterator[Page]:
        """For `ctx.collect`. The SQL takes `:name` parameters, and `key` names a column."""
        return as_pages(self._pool.batches(sql, parameters, RowKey(key)))
