"""A user's function: importing it, the arguments that it asks for, and what its errors mean."""

import asyncio
import json
import sys
import traceback
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from fanfold.base import exact_json
from fanfold.base.threads import awaitable
from fanfold.connectors.redaction import redactor_of
from fanfold.outcomes import Failed, MissingCode, Skipped, SlowDown, TryAgain, Unauthorized
from fanfold_jobs.calls.body import Body
from fanfold_jobs.calls.importing import import_function
from fanfold_jobs.calls.parameters import wanted_by
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.calls.rate_limits import rate_of
from fanfold_jobs.calls.secrets import every_secret, read_secret
from fanfold_jobs.jobfile.definition import Call
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.scope import Scope

IMPORT_SECONDS = 60

_ENCODER = msgspec.json.Encoder(decimal_format="number")


class Function:
    """`more` names the arguments that its caller adds to the variables in `scope`."""

    def __init__(
        self,
        job: str,
        call: Call,
        scope: Scope,
        pools: Pools,
        *more: str,
        may_yield: bool = False,
    ) -> None:
        assert call.python
        self.key, self.name = scope.key, call.python.function
        self.slot = pools.slot(job, scope.key, call.concurrency)
        self.rate = rate_of(job, scope.key, call)
        self.timeout = call.timeout.total_seconds()
        self._python, self._may_yield = call.python, may_yield
        args = call.python.args
        self._args = Body(Call(json=args), scope, "args") if args else None
        self._offered = [*scope.variables, *more, "secret", *args]
        if twice := [name for name in self._offered if self._offered.count(name) > 1]:
            raise scope.at("python").wrong(f"would have two arguments named {twice[0]}.")
        self._wanted: list[str] = []
        self._function: Callable[..., Any] | None = None
        self._loading: asyncio.Future[None] | None = None

    def load(self) -> None:
        """Raises `MissingCode`."""
        try:
            function = import_function(self._python)
            self._wanted = wanted_by(function, self._offered, self._python.args, self._may_yield)
        except (Exception, SystemExit) as error:
            reason = str(error) if isinstance(error, MissingCode) else _described(error)
            raise self._missing(reason) from None
        self._function = function

    def args(self, variables: Variables) -> dict[str, Any]:
        """Raises `Failed`."""
        return dict(exact_json.loads(self._args.render(variables))) if self._args else {}

    async def arguments(self, variables: Variables, **more: object) -> bytes:
        """Those that it asks for, as JSON. Raises `Failed`, or `MissingCode`."""
        if self._function is None:
            await self._load_in_a_thread()
        given = {**variables, **more, **self.args(variables)}
        return exact_json.dumps({name: given[name] for name in self._wanted if name != "secret"})

    def bound(self, arguments: bytes) -> Callable[[], Any]:
        """Each call gets values of its own, since records share those of the variables."""
        assert self._function
        given = json.loads(arguments)
        if "run" in given:
            given["run"]["date"] = date.fromisoformat(given["run"]["date"])
        if "secret" in self._wanted:
            given["secret"] = read_secret
        return partial(self._function, **given)

    async def call(self, arguments: bytes, otherwise: type[Exception]) -> Any:
        async with self.as_outcomes(otherwise, self.timeout):
            return await awaitable(self.bound(arguments), ())()

    @asynccontextmanager
    async def as_outcomes(self, otherwise: type[Exception], seconds: float) -> AsyncIterator[None]:
        """What is not one of the outcomes, or comes too late, is raised as `otherwise`."""
        limit = asyncio.timeout(seconds)
        try:
            async with limit:
                yield
        except TryAgain as trouble:
            again = SlowDown if isinstance(trouble, SlowDown) else TryAgain
            raise again(self._reason(str(trouble)), after=trouble.after) from None
        except (Failed, Skipped) as outcome:
            kind = next(it for it in (Unauthorized, Failed, Skipped) if isinstance(outcome, it))
            raise kind(self._reason(str(outcome))) from None
        except (Exception, SystemExit) as error:
            late = f"no answer within {self.timeout:g} s"
            raise otherwise(self._reason(late if limit.expired() else _described(error))) from None

    async def _load_in_a_thread(self) -> None:
        """An import may be slow. The records that need it meanwhile share one try."""
        if self._loading is None or self._loading.done():
            self._loading = asyncio.ensure_future(awaitable(self.load, ())())
            self._loading.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            await asyncio.wait_for(asyncio.shield(self._loading), IMPORT_SECONDS)
        except TimeoutError:
            raise self._missing(f"its import takes over {IMPORT_SECONDS} s") from None

    def _missing(self, reason: str) -> MissingCode:
        return MissingCode(self._reason(f"{self.name} cannot be used: {reason}"))

    def _reason(self, words: str) -> str:
        return f"{self.key}: {redactor_of(every_secret()).redact(words) or self.name}"


def as_json(value: object) -> Any:
    """What a function gave, as the data that templates would see. Raises `Failed`."""
    try:
        return exact_json.loads(_ENCODER.encode(value))
    except (TypeError, ValueError, RecursionError, msgspec.MsgspecError) as problem:
        raise Failed(f"the value is not JSON ({problem})") from None


def _described(error: BaseException) -> str:
    """With its place in the user's code, since no traceback is logged for a record."""
    words = f"{type(error).__name__}: {error}".removesuffix(": ")
    for frame, line in traceback.walk_tb(error.__traceback__):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package != "fanfold" and package not in sys.stdlib_module_names:
            return f"{words} ({Path(frame.f_code.co_filename).name}, line {line})"
    return words
