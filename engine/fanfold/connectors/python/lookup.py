"""A lookup that is a function."""

from functools import partial

from fanfold.connectors import exact_json
from fanfold.connectors.fetching import named
from fanfold.connectors.lookup import Load, Lookup, as_file
from fanfold.connectors.pools import Pools
from fanfold.connectors.python.function import Function, as_json
from fanfold.outcomes import Failed, TryAgain
from fanfold.templates.program import Variables
from fanfold.templates.scope import Scope
from fanfold_contracts import job
from fanfold_contracts.limits import MIB, REPLY_BYTES


class PythonLookup(Lookup):
    def __init__(self, job_name: str, lookup: job.Lookup, scope: Scope, pools: Pools) -> None:
        self.function = Function(job_name, lookup.call, scope, pools)
        super().__init__(lookup, self.function.slot, self.function.rate, pools.pace)

    async def _prepare(self, variables: Variables) -> tuple[bytes, Load]:
        arguments = await self.function.arguments(variables)
        return arguments, partial(self._load, arguments)

    async def _load(self, arguments: bytes) -> bytes:
        found = await self.function.call(arguments, TryAgain)
        with named(self.function.key):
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
