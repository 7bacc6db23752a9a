"""Orders or customers from a query."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated

from fanfold.connectors.redaction import redactor_of
from fanfold.connectors.sql.queries import QueryPool
from fanfold.outcomes import Failed, TryAgain
from fanfold_contracts.engine.pages import Row
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.calls.secrets import read_secrets
from fanfold_jobs.keys.table import Must, doc
from fanfold_jobs.keys.values import text_or_file
from fanfold_jobs.sources.source import SlowSourceTable, Source, StreamedSource
from fanfold_jobs.templates.escaping import OutputContext
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.scope import Scope
from fanfold_jobs.templates.sql import BoundQuery
from fanfold_jobs.templates.text import Text

# A URL's scheme and the names of its options are no secrets, and a reason may need to name them.
_URL_WORDS = re.compile(r"^[\w+:]+(?=://)|(?<=[?&])[a-z_]+(?==)")


class QuerySourceTable(SlowSourceTable, frozen=True, kw_only=True, tag="query"):
    chosen_by = ("database", "query")

    database: Annotated[
        str,
        Must(
            lambda url: "://" in url or url.lstrip().startswith("{{"),
            "must be a URL such as postgresql://user@host/name.",
        ),
        doc("A database's URL, such as {{ secret.DATABASE }}."),
    ]
    query: Annotated[
        str | dict[str, str],
        text_or_file(str, "text in quotes"),
        doc("SQL, in which each {{ value }} is a bound parameter."),
    ]

    def compile(self, scope: Scope, pools: Pools) -> Source:
        return QuerySource(self, scope, pools)


class QuerySource(StreamedSource):
    def __init__(self, table: QuerySourceTable, scope: Scope, pools: Pools) -> None:
        super().__init__(table, scope, pools)
        self._table, self._pools, self._in_utc = table, pools, bool(scope.timezone)
        # A database never asks to slow down, so replicas have no throttling to share.
        self.rate = self.rate if table.rate else None
        url, of_url = table.database.strip(), scope.only("params").knowing("secret").at("database")
        context = OutputContext.TEXT if url.startswith("{{") else OutputContext.URL
        self._url = Text(url, of_url, context)
        self.secrets = sorted(self._url.secrets)
        sql = table.query if isinstance(table.query, str) else scope.files[table.query["file"]]
        self._statement = BoundQuery(sql, scope.at("query"))

    async def _batches(self, variables: Variables) -> AsyncGenerator[list[Row], None]:
        secrets = read_secrets(self.secrets)
        parameters = self._statement.parameters(variables)
        try:
            database = self._database(self._url.render({**variables, "secret": secrets}))
            async with aclosing(
                database.batches(self._statement.sql, parameters, self._row_key)
            ) as read:
                async for rows in read:
                    yield rows
        except (Failed, TryAgain) as trouble:
            values = {name: _URL_WORDS.sub("", secret) for name, secret in secrets.items()}
            reason = redactor_of(values).redact(str(trouble))
            raise type(trouble)(f"{self.key}: {reason}") from None

    def _database(self, url: str) -> QueryPool:
        size, timeout, in_utc = self._table.concurrency, self._table.timeout, self._in_utc
        return self._pools.shared(
            ("sql", url, size, timeout, in_utc),
            lambda: QueryPool(url, connections=size, timeout=timeout, in_utc=in_utc),
            QueryPool.close,
        )
