"""Opening a connection to PostgreSQL, directly or through a pooler."""

from urllib.parse import urlsplit

import asyncpg

from fanfold_contracts.errors import UsageError

CONNECT_SECONDS = 5
SETTING = "prepared_statements"


class Address:
    """A URL, with the one parameter that is Fanfold's own taken out of it."""

    def __init__(self, url: str) -> None:
        base, _, query = url.partition("://")[2].partition("?")
        others = [each for each in query.split("&") if each.partition("=")[0] != SETTING]
        said = {each.partition("=")[2] for each in query.split("&") if each not in others}
        if said not in (set(), {"true"}, {"false"}):
            raise UsageError(f"FANFOLD_DATABASE_URL: {SETTING} must be true or false.")
        self._url = f"postgresql://{base}?{'&'.join(others)}"
        self._must_be_direct = not said
        self.prepares = said != {"false"}
        self.names_files = any(each.startswith("ssl") for each in others)
        self.place = urlsplit(self._url).netloc.rpartition("@")[2] or "its default address"

    async def connect(self, plan_seconds: int) -> "asyncpg.Connection[asyncpg.Record]":
        connection = await asyncpg.connect(
            self._url,
            timeout=CONNECT_SECONDS,
            max_cached_statement_lifetime=plan_seconds,
            # With no cache, asyncpg names no statement, not even those that look up types.
            statement_cache_size=100 if self.prepares else 0,
        )
        try:
            if self._must_be_direct and await _is_pooled(connection):
                raise UsageError(
                    f"PostgreSQL at {self.place} is behind a pooler such as PgBouncer;"
                    f" add {SETTING}=false to the query of FANFOLD_DATABASE_URL,"
                    f" or {SETTING}=true if the pooler keeps track of them."
                )
        except BaseException:
            connection.terminate()
            raise
        return connection


async def _is_pooled(connection: "asyncpg.Connection[asyncpg.Record]") -> bool:
    """A pooler greets its client with a process id of its own making.

    To wait for an error would not do: every process numbers its statements from one, so on a
    shared connection it could run another's statement with its own values.
    """
    same = f"SELECT WHERE pg_backend_pid() = {connection.get_server_pid()}"
    return await connection.execute(same, timeout=CONNECT_SECONDS) == "SELECT 0"
