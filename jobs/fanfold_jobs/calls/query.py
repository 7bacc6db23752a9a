"""A job's SQL query, for a source or a lookup."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Annotated, Protocol

from fanfold.connectors.redaction import redactor_of
from fanfold.connectors.sql.queries import QueryPool
from fanfold.outcomes import Failed, TryAgain
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.calls.secrets import read_secrets
from fanfold_jobs.keys.table import Must, doc
from fanfold_jobs.keys.values import text_or_file
from fanfold_jobs.templates.escaping import OutputContext
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.scope import Scope
from fanfold_jobs.templates.sql import BoundQuery
from fanfold_jobs.templates.text import Text

# A URL's scheme and the names of its options are no secrets, and a reason may need to name them.
_URL_WORDS = re.compile(r"^[\w+:]+(?=://)|(?<=[?&])[a-z_]+(?==)")

DatabaseUrl = Annotated[
    str,
    Must(
        lambda url: "://" in url or url.lstrip().startswith("{{"),
        "must be a URL such as postgresql://user@host/name.",
    ),
    doc("A database's URL, such as {{ secret.DATABASE }}."),
]
Sql = Annotated[
    str | dict[str, str],
    text_or_file(str, "text in quotes"),
    doc("SQL, in which each {{ value }} is a bound parameter."),
]


class QueryKeys(Protocol):
    @property
    def database(self) -> str: ...
    @property
    def query(self) -> str | dict[str, str]: ...
    @property
    def concurrency(self) -> int: ...
    @property
    def timeout(self) -> timedelta: ...


class Query:
    """A compiled statement, and the database that runs it."""

    def __init__(self, keys: QueryKeys, scope: Scope, pools: Pools) -> None:
        self._key, self._keys, self._pools = scope.key, keys, pools
        # A source holds its connection while a preview looks up its rows, so the two share none.
        self._is_lookup = "customer" in scope.variables
        self._in_utc = bool(scope.timezone)
        url, of_url = keys.database.strip(), scope.only("params").knowing("secret").at("database")
        context = OutputContext.TEXT if url.startswith("{{") else OutputContext.URL
        self._url = Text(url, of_url, context)
        self.secrets = sorted(self._url.secrets)
        sql = keys.query
        if not isinstance(sql, str):
            if sql["file"] not in scope.assets.templates:
                raise scope.at("query").wrong("must name one file, with no {{ value }}.")
            sql = scope.assets.templates[sql["file"]]
        self.statement = BoundQuery(sql, scope.at("query"))

    @contextmanager
    def database(self, variables: Variables) -> Iterator[QueryPool]:
        """A failure in the block gets the job's key, and loses the URL's secrets."""
        secrets = read_secrets(self.secrets)
        try:
            yield self._pool(self._url.render({**variables, "secret": secrets}))
        except (Failed, TryAgain) as trouble:
            values = {name: _URL_WORDS.sub("", secret) for name, secret in secrets.items()}
            reason = redactor_of(values).redact(str(trouble))
            raise type(trouble)(f"{self._key}: {reason}") from None

    def _pool(self, url: str) -> QueryPool:
        size, timeout, in_utc = self._keys.concurrency, self._keys.timeout, self._in_utc
        return self._pools.shared(
            ("sql", self._is_lookup, url, size, timeout, in_utc),
            lambda: QueryPool(url, connections=size, timeout=timeout, in_utc=in_utc),
            QueryPool.close,
        )
