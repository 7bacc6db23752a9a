"""A lookup that is a SQL query. Its variable is the list of rows."""

from collections.abc import Mapping
from contextlib import aclosing
from functools import partial

from fanfold.base import exact_json
from fanfold.outcomes import Failed
from fanfold_contracts.engine.limits import MIB, REPLY_BYTES
from fanfold_jobs.calls.connector import Concurrency
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.calls.query import DatabaseUrl, Query, Sql
from fanfold_jobs.keys.given import Given
from fanfold_jobs.lookups.lookup import Load, Lookup, LookupTable
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.scope import Scope


class QueryLookupTable(LookupTable, frozen=True, kw_only=True, tag="query"):
    chosen_by = ("database", "query")

    database: DatabaseUrl
    query: Sql
    concurrency: Concurrency = 8

    @classmethod
    def refused_keys(cls, given: Given) -> Mapping[str, str]:
        return {"format": "is not for a query, whose variable is its rows."}

    def compile(self, name: str, scope: Scope, pools: Pools) -> Lookup:
        return QueryLookup(name, self, scope, pools)


class QueryLookup(Lookup):
    def __init__(self, name: str, table: QueryLookupTable, scope: Scope, pools: Pools) -> None:
        super().__init__(name, table, scope, pools)
        # A database never asks to slow down, so replicas have no throttling to share.
        self.rate = self.rate if table.rate else None
        self._query = Query(table, scope, pools)
        self.secrets = self._query.secrets

    async def _prepare(self, variables: Variables) -> tuple[bytes, Load]:
        parameters = self._query.statement.parameters(variables)
        # A run's parameters may choose the database.
        identity = exact_json.dumps([parameters, variables["params"]]) if self._cache else b""
        return identity, partial(self._load, variables, parameters)

    async def _load(self, variables: Variables, parameters: dict[str, object]) -> bytes:
        lists, size = [], 0
        with self._query.database(variables) as database:
            async with aclosing(database.rows(self._query.statement.sql, parameters)) as batches:
                async for rows in batches:
                    lists.append(encoded := _encoded(rows))
                    if (size := size + len(encoded)) > REPLY_BYTES:
                        raise Failed(f"the rows are over {REPLY_BYTES // MIB} MiB")
        return b"[%s]" % b",".join(each[1:-1] for each in lists)


def _encoded(rows: object) -> bytes:
    try:
        return exact_json.shallow_dumps(rows)
    except exact_json.TooDeep as depth:
        raise Failed(f"the rows are {depth}") from None
    except (TypeError, UnicodeError):
        raise Failed("a row holds NaN, Infinity or text that is not valid Unicode") from None
