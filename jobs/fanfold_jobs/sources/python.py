"""Orders or customers from a function."""

import inspect
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterable, Mapping
from contextlib import aclosing, closing
from itertools import count
from time import monotonic
from typing import Annotated, Any

from fanfold.base.threads import OneThread
from fanfold.connectors.rows import BATCH_ROWS, in_batches, row_of
from fanfold.outcomes import Failed, Skipped, TryAgain
from fanfold_contracts.engine.pages import Row
from fanfold_jobs.calls.function import Function, FunctionKeys, as_json
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.keys.table import Placement
from fanfold_jobs.sources.source import SlowSourceTable, Source, StreamedSource
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.scope import Scope

# A batch is cut after this long, so that the timeout bounds the wait for a row and not for many.
BATCH_SECONDS = 0.25


class PythonSourceTable(SlowSourceTable, frozen=True, kw_only=True, tag="python"):
    chosen_by = ("python",)

    function: Annotated[FunctionKeys, Placement.INLINE]

    def compile(self, scope: Scope, pools: Pools) -> Source:
        return PythonSource(self, scope, pools)


class PythonSource(StreamedSource):
    def __init__(self, table: PythonSourceTable, scope: Scope, pools: Pools) -> None:
        super().__init__(table, scope, pools)
        self._function = Function(table.function, self.timeout, scope, may_yield=True)
        self.functions = [self._function]

    async def _batches(self, variables: Variables) -> AsyncGenerator[list[Row], None]:
        function = self._function
        arguments = await function.arguments(variables)
        async with self.slot, aclosing(self._read(arguments)) as read:
            while True:
                try:
                    async with function.as_outcomes(TryAgain, self.timeout + BATCH_SECONDS):
                        rows = await anext(read, None)
                except Skipped as skipped:
                    raise Failed(f"{skipped} (to skip, a source gives no rows)") from None
                if not rows:
                    return
                for batch in in_batches(rows):
                    yield batch

    async def _read(self, arguments: bytes) -> AsyncGenerator[list[Row], None]:
        # A driver such as sqlite3 refuses to be used from a second thread.
        with closing(OneThread()) as thread:
            found = await thread.call(self._function.bound(arguments))
            found = await found if inspect.isawaitable(found) else found
            numbers = count(1)
            if isinstance(found, AsyncIterable):
                later = aiter(found)
                try:
                    while True:
                        yield await self._next_batch_async(later, numbers)
                finally:
                    if inspect.isasyncgen(later):
                        await later.aclose()
            if isinstance(found, str | bytes | Mapping) or not isinstance(found, Iterable):
                name, kind = self._function.name, type(found).__name__
                raise Failed(f"{name} must return a list of rows or yield them, not return {kind}")
            items = await thread.call(lambda: iter(found))
            try:
                while True:
                    yield await thread.call(lambda: self._next_batch(items, numbers))
            finally:
                if inspect.isgenerator(items):
                    thread.call_soon(items.close)

    def _next_batch(self, items: Iterable[Any], numbers: "count[int]") -> list[Row]:
        rows, until = [], monotonic() + BATCH_SECONDS
        for item in items:
            rows.append(self._row(item, next(numbers)))
            if len(rows) == BATCH_ROWS or monotonic() > until:
                break
        return rows

    async def _next_batch_async(
        self, items: AsyncIterator[Any], numbers: "count[int]"
    ) -> list[Row]:
        rows, until = [], monotonic() + BATCH_SECONDS
        async for item in items:
            rows.append(self._row(item, next(numbers)))
            if len(rows) == BATCH_ROWS or monotonic() > until:
                break
        return rows

    def _row(self, item: Any, number: int) -> Row:
        try:
            # Drivers' rows have keys, without being dicts.
            data = as_json(dict(item) if hasattr(item, "keys") else item)
        except Failed as problem:
            return Row(None, b"null", f"row {number}: {problem}")
        return row_of(data, self._row_key, number)
