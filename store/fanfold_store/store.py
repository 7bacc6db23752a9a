"""The connections to PostgreSQL, and what a failure on one means."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any, Concatenate, ParamSpec, TypeVar

import asyncpg
from sqlalchemy import event
from sqlalchemy.exc import DisconnectionError, SQLAlchemyError
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine
from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception_type,
    stop_never,
    wait_random_exponential,
)

from fanfold_contracts import tls
from fanfold_contracts.errors import FanfoldError, Unavailable
from fanfold_store.connecting import Address
from fanfold_store.transaction import Transaction

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

DEADLOCKS = 5
STATEMENT_SECONDS = 30

# Tables here grow a thousandfold within seconds, long before statistics notice. So the planner is
# held to index lookups, and plans are made again every few seconds, from the tables' real sizes.
PLAN_SECONDS = 5
PLANNER = (
    "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;"
    " SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off;"
    " SET LOCAL enable_material = off; SET LOCAL jit = off;"
    " SET LOCAL plan_cache_mode = force_generic_plan"
)

# Cardinality, data, integrity and size errors are about the values, so trying again cannot help.
_REFUSALS = ("21", "22", "23", "54")
FAILURES = (
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    SQLAlchemyError,
    OSError,
)


class Refused(FanfoldError):
    """The store will never accept these values."""


class Store:
    """A pool of connections. A transaction left idle for `patience` is ended by the server, so
    that a frozen process holds no row lock for longer."""

    def __init__(
        self,
        url: str,
        namespace: str,
        *,
        connections: int = 8,
        patience: timedelta = timedelta(seconds=15),
    ) -> None:
        self.namespace = namespace
        self._address = Address(url)
        self._begin = (
            f"BEGIN ISOLATION LEVEL READ COMMITTED; {PLANNER};"
            f" SET LOCAL statement_timeout = '{STATEMENT_SECONDS}s';"
            " SET LOCAL idle_in_transaction_session_timeout ="
            f" {min(max(patience.total_seconds(), 2), 600) * 1000:.0f}"
        )
        self.engine: AsyncEngine = create_async_engine(
            "postgresql+asyncpg://",
            creator=self._adapted,
            pool_size=connections,
            max_overflow=0,
            pool_use_lifo=True,
            hide_parameters=True,
        )
        self._connections: set[asyncpg.Connection[asyncpg.Record]] = set()
        event.listen(self.engine.sync_engine, "checkout", _replace_if_closed)

    async def run(
        self,
        work: Callable[Concatenate[Transaction, P], Awaitable[T]],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Run `work` in one transaction. After `Unavailable` it may or may not have committed."""
        for _ in range(DEADLOCKS):
            with suppress(asyncpg.DeadlockDetectedError):
                return await self._run(work, *args, **kwargs)
        raise Unavailable("PostgreSQL found a deadlock time after time.")

    async def _run(
        self,
        work: Callable[Concatenate[Transaction, P], Awaitable[T]],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        try:
            async with asyncio.timeout(STATEMENT_SECONDS + 5), self.engine.connect() as pooled:
                connection = (await pooled.get_raw_connection()).driver_connection
                assert connection is not None
                try:
                    await connection.execute(self._begin)
                    result = await work(Transaction(connection, self.namespace), *args, **kwargs)
                    await connection.execute("COMMIT")
                except BaseException as error:
                    was_cut = connection.is_closed()
                    # A polite rollback or cancel would hang on a silent server.
                    connection.terminate()
                    with suppress(*FAILURES):
                        await pooled.invalidate()
                    # The driver may trip over its own insides when its connection has gone.
                    if was_cut and isinstance(error, Exception) and not isinstance(error, FAILURES):
                        raise ConnectionError("the connection was lost") from None
                    raise
                return result
        except asyncpg.DeadlockDetectedError:
            raise
        except FAILURES as failure:
            if isinstance(failure, TimeoutError):
                self.drop_connections()
            raise self.explain(failure) from None

    async def persist(
        self,
        work: Callable[Concatenate[Transaction, P], Awaitable[T]],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Like `run`, but wait out an outage. `work` must be safe to commit twice."""
        with suppress(Unavailable):
            return await self.run(work, *args, **kwargs)
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(Unavailable),
            wait=wait_random_exponential(multiplier=0.05, max=1),
            stop=stop_never,
            before_sleep=_log_outage,
            reraise=True,
        )
        return await retrying(self.run, work, *args, **kwargs)

    def drop_connections(self) -> None:
        """When one has gone silent the rest probably have, and each would take as long to tell."""
        for connection in self._connections:
            connection.terminate()

    async def close(self) -> None:
        with suppress(*FAILURES):
            async with asyncio.timeout(1):
                await self.engine.dispose()

    def explain(self, failure: BaseException) -> FanfoldError:
        if isinstance(failure, FanfoldError):
            return failure
        cause = getattr(getattr(failure, "orig", None), "__cause__", None) or failure
        # The detail lines of a server's error may quote a row.
        words = getattr(cause, "strerror", None) or str(cause).partition("\n")[0] or "no answer"
        if str(getattr(cause, "sqlstate", "")).startswith(_REFUSALS):
            return Refused(f"PostgreSQL refused a value: {words}.")
        if self._address.names_files:
            words = tls.trouble(cause) or words
        return Unavailable(f"Cannot use PostgreSQL at {self._address.place}: {words.rstrip('.')}.")

    def _adapted(self) -> Any:
        """SQLAlchemy keeps prepared statements too, and `async_creator` cannot turn that off."""
        return self.engine.dialect.loaded_dbapi.connect(
            async_creator_fn=self._connect,
            prepared_statement_cache_size=100 if self._address.prepares else 0,
        )

    async def _connect(self) -> "asyncpg.Connection[asyncpg.Record]":
        connection = await self._address.connect(PLAN_SECONDS)
        self._connections = {each for each in self._connections if not each.is_closed()}
        self._connections.add(connection)
        return connection


def _replace_if_closed(adapter: Any, *_: object) -> None:
    if adapter.driver_connection.is_closed():
        raise DisconnectionError


def _log_outage(state: RetryCallState) -> None:
    if state.outcome and state.attempt_number % 30 == 1:
        log.warning("%s Trying again.", state.outcome.exception())
