"""Static statements, and the transaction that runs them.

Three idioms recur in the store's SQL. All keep a statement's cost in step with its batch, however
large the tables have grown since PostgreSQL last counted them.

- `LATERAL (SELECT … OFFSET 0)` makes one index lookup for each outer row. `OFFSET 0` changes no
  result, but keeps the planner from flattening the subquery into a join, whose order it would then
  choose from stale statistics.
- `WHERE ctid = …` changes the rows that a subquery has just found, by their physical address and
  with no second lookup. An address changes when its row does, so this is safe only within one
  statement, and while a lock (for items, their window's) keeps other writers away.
- `(SELECT fanfold.now())` reads the clock once for the statement, and not once for each row.
"""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, cast

from asyncpg import Connection, Record
from msgspec import Struct
from sqlalchemy import ClauseElement, text
from sqlalchemy.dialects import postgresql
from sqlalchemy.sql.compiler import SQLCompiler


class Statement:
    """SQL, or a SQLAlchemy Core statement, compiled once for each namespace.

    It runs on the driver's own connection, since a batch is a handful of statements and the
    cost of each round trip is what bounds the rate.
    """

    def __init__(self, source: str | ClauseElement) -> None:
        self._source = text(source) if isinstance(source, str) else source
        self._compiled: dict[str, tuple[str, Sequence[str], dict[str, Any]]] = {}

    def bind(self, namespace: str, values: dict[str, Any]) -> tuple[str, list[Any]]:
        if namespace not in self._compiled:
            dialect = postgresql.asyncpg.dialect()  # type: ignore[no-untyped-call]
            compiled = cast(SQLCompiler, self._source.compile(dialect=dialect))
            binds = compiled.binds.items()
            self._compiled[namespace] = (
                compiled.string.replace("fanfold.", f'"{namespace}".'),
                compiled.positiontup or (),
                {name: bind.value for name, bind in binds if not bind.required},
            )
        sql, names, constants = self._compiled[namespace]
        values = constants | values
        return sql, [values[name] for name in names]


class Transaction:
    """Runs static statements on one open transaction, in one namespace."""

    def __init__(
        self, connection: "Connection[Record]", namespace: str, timeout: float | None = None
    ) -> None:
        """`timeout` bounds the wait for each statement's answer."""
        self._connection = connection
        self._timeout = timeout
        self.namespace = namespace

    @property
    def is_open(self) -> bool:
        return self._connection.is_in_transaction()

    def terminate(self) -> None:
        """A polite rollback or cancel would hang on a silent server."""
        self._connection.terminate()

    async def run(self, statement: Statement, **values: Any) -> list[Record]:
        sql, arguments = statement.bind(self.namespace, values)
        return await self._connection.fetch(sql, *arguments, timeout=self._timeout)

    async def script(self, statements: str) -> None:
        await self._connection.execute(statements, timeout=self._timeout)


def arrays(rows: Iterable[Struct], *fields: str) -> dict[str, list[Any]]:
    """One array parameter for each of these fields, for `unnest`."""
    listed = list(rows)
    return {field: list(map(attrgetter(field), listed)) for field in fields}
