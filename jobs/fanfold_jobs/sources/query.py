"""Orders or customers from a query."""

import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from fanfold.connectors.files.key import RowKey
from fanfold.connectors.redaction import redactor_of
from fanfold.connectors.sql.queries import QueryPool
from fanfold.outcomes import Failed, TryAgain
from fanfold_contracts.engine.pages import Page, Row
from fanfold_contracts.engine.policies import Rate
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.calls.secrets import read_secrets
from fanfold_jobs.jobfile import definition
from fanfold_jobs.sources.source import pages_of
from fanfold_jobs.templates.escaping import OutputContext
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.scope import Scope
from fanfold_jobs.templates.sql import BoundQuery
from fanfold_jobs.templates.text import Text

# A URL's scheme and the names of its options are no secrets, and a reason may need to name them.
_URL_WORDS = re.compile(r"^[\w+:]+(?=://)|(?<=[?&])[a-z_]+(?==)")


class QuerySource:
    def __init__(
        self,
        job_name: str,
        source: definition.Source,
        query: definition.Query,
        scope: Scope,
        pools: Pools,
    ) -> None:
        self._call, self._expect, self._name, self._pools = (
            source.call,
            source.expect,
            scope.key,
            pools,
        )
        self._in_utc = bool(scope.timezone)
        self.retry = source.call.retry
        self.rate = Rate(f"{job_name}\n{scope.key}", source.call.rate) if source.call.rate else None
        of_url = Scope(scope.at("database").key, ("params", "secret"))
        url = query.database.strip()
        self._url = Text(
            url, of_url, OutputContext.TEXT if url.startswith("{{") else OutputContext.URL
        )
        self.secrets = sorted(self._url.secrets)
        sql = query.sql if isinstance(query.sql, str) else scope.files[query.sql["file"]]
        self._statement = BoundQuery(sql, scope.at("query"))
        self._key = RowKey(source.key, scope.at("key").key)

    def pages(self, variables: Variables, cursor: str | None) -> AsyncIterator[Page]:
        return pages_of(self._batches(variables), self._expect, self._name)

    async def _batches(self, variables: Variables) -> AsyncGenerator[list[Row], None]:
        secrets = read_secrets(self.secrets)
        parameters = self._statement.parameters(variables)
        try:
            database = self._database(self._url.render({**variables, "secret": secrets}))
            async with aclosing(
                database.batches(self._statement.sql, parameters, self._key)
            ) as read:
                async for rows in read:
                    yield rows
        except (Failed, TryAgain) as trouble:
            values = {name: _URL_WORDS.sub("", secret) for name, secret in secrets.items()}
            reason = redactor_of(values).redact(str(trouble))
            raise type(trouble)(f"{self._name}: {reason}") from None

    def _database(self, url: str) -> QueryPool:
        size, timeout, in_utc = self._call.concurrency, self._call.timeout, self._in_utc
        return self._pools.shared(
            ("sql", url, size, timeout, in_utc),
            lambda: QueryPool(url, connections=size, timeout=timeout, in_utc=in_utc),
            QueryPool.close,
        )
