"""A lookup that is a function."""

from functools import partial
from typing import Annotated

from fanfold.base import exact_json
from fanfold.outcomes import Failed, TryAgain
from fanfold_contracts.engine.limits import MIB, REPLY_BYTES
from fanfold_jobs.calls.errors import prefixed_errors
from fanfold_jobs.calls.file import File
from fanfold_jobs.calls.function import Function, FunctionKeys, as_json
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.keys.table import Placement
from fanfold_jobs.lookups.lookup import Load, Lookup, LookupTable
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.scope import Scope


class PythonLookupTable(LookupTable, frozen=True, kw_only=True, tag="python"):
    chosen_by = ("python",)

    function: Annotated[FunctionKeys, Placement.INLINE]

    def compile(self, name: str, scope: Scope, pools: Pools) -> Lookup:
        return PythonLookup(name, self, scope, pools)


class PythonLookup(Lookup):
    def __init__(self, name: str, table: PythonLookupTable, scope: Scope, pools: Pools) -> None:
        super().__init__(name, table, scope, pools)
        self._function = Function(table.function, self.timeout, scope)
        self.functions = [self._function]

    async def _prepare(self, variables: Variables) -> tuple[bytes, Load]:
        arguments = await self._function.arguments(variables)
        return arguments, partial(self._load, arguments)

    async def _load(self, arguments: bytes) -> bytes | File:
        found = await self._function.call(arguments, TryAgain)
        with prefixed_errors(self.key):
            if isinstance(found, bytes) != self.gives_file:
                raise Failed('a function returns bytes if, and only if, format = "bytes"')
            try:
                value = found if self.gives_file else exact_json.shallow_dumps(as_json(found))
            except exact_json.TooDeep as depth:
                raise Failed(f"the value is {depth}") from None
            if len(value) > REPLY_BYTES:
                raise Failed(f"the value is over {REPLY_BYTES // MIB} MiB")
        return File(value) if self.gives_file else value
