"""A lookup that is a function."""

from functools import partial

from fanfold.base import exact_json
from fanfold.outcomes import Failed, TryAgain
from fanfold_contracts.engine.limits import MIB, REPLY_BYTES
from fanfold_jobs.calls.errors import prefixed_errors
from fanfold_jobs.calls.function import Function, as_json
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.jobfile import definition
from fanfold_jobs.lookups.lookup import Load, Lookup, as_file
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.scope import Scope


class PythonLookup(Lookup):
    def __init__(
        self, job_name: str, lookup: definition.Lookup, scope: Scope, pools: Pools
    ) -> None:
        self.function = Function(job_name, lookup.call, scope, pools)
        super().__init__(lookup, self.function.slot, self.function.rate, pools.limiters)

    async def _prepare(self, variables: Variables) -> tuple[bytes, Load]:
        arguments = await self.function.arguments(variables)
        return arguments, partial(self._load, arguments)

    async def _load(self, arguments: bytes) -> bytes:
        found = await self.function.call(arguments, TryAgain)
        with prefixed_errors(self.function.key):
            if isinstance(found, bytes) != (self._format == "bytes"):
                raise Failed('a function returns bytes if, and only if, format = "bytes"')
            data = as_file(found) if isinstance(found, bytes) else as_json(found)
            try:
                encoded = exact_json.shallow_dumps(data)
            except exact_json.TooDeep as depth:
                raise Failed(f"the value is {depth}") from None
            if len(found if isinstance(found, bytes) else encoded) > REPLY_BYTES:
                raise Failed(f"the value is over {REPLY_BYTES // MIB} MiB")
        return encoded
