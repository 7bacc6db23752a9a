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
from typing import Annotated, Any, Self

import msgspec
from msgspec import structs

from fanfold.base import exact_json
from fanfold.base.threads import awaitable
from fanfold.connectors.redaction import redactor_of
from fanfold.outcomes import Failed, MissingCode, Skipped, SlowDown, TryAgain, Unauthorized
from fanfold_jobs.calls.body import Body, BodyKeys
from fanfold_jobs.calls.importing import import_function
from fanfold_jobs.calls.parameters import wanted_by
from fanfold_jobs.calls.secrets import every_secret, read_secret
from fanfold_jobs.keys.given import Given
from fanfold_jobs.keys.reader import read
from fanfold_jobs.keys.table import Must, Placement, Reader, Table, doc
from fanfold_jobs.keys.values import TemplateTree
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.scope import Scope

IMPORT_SECONDS = 60

_ENCODER = msgspec.json.Encoder(decimal_format="number")


def _is_reference(text: str) -> bool:
    module, _, name = text.partition(":")
    return not module.endswith(".py") and all(map(str.isidentifier, (*module.split("."), name)))


class FunctionKeys(Table, frozen=True, kw_only=True):
    """Reading these keys imports nothing, so a job can be applied where its code is not."""

    python: Annotated[
        str,
        Reader(lambda given: read(str, given).strip()),
        Must(_is_reference, 'must be "module:function", as in "shop:send" for shop.py.'),
        doc("A function to call in the url's place.", examples=["shop:send"]),
    ]
    args: Annotated[dict[str, TemplateTree], doc("Further arguments: a tree of templates.")] = {}
    folder: Annotated[str, Placement.DERIVED] = ""
    """The job file's folder, which a replica may not have."""

    def completed(self, given: Given) -> Self:
        for name in self.args:
            if not name.isidentifier():
                raise given["args"][name].wrong("cannot name a function's parameter.")
        return structs.replace(self, folder=str(given.files.folder.resolve()))


class Function:
    """Calls a user's function with the arguments that it asks for, and makes outcomes of errors.

    `more` names the arguments that the caller adds to the variables in `scope`.
    """

    def __init__(
        self, keys: FunctionKeys, timeout: float, scope: Scope, *more: str, may_yield: bool = False
    ) -> None:
        self.key, self.name, self._timeout = scope.key, keys.python, timeout
        self._keys, self._may_yield = keys, may_yield
        self._args = Body(BodyKeys(json=keys.args), scope, "args") if keys.args else None
        self._offered = [*scope.variables, *more, "secret", *keys.args]
        if twice := [name for name in self._offered if self._offered.count(name) > 1]:
            raise scope.at("python").wrong(f"would have two arguments named {twice[0]}.")
        self._wanted: list[str] = []
        self._function: Callable[..., Any] | None = None
        self._loading: asyncio.Future[None] | None = None

    def load(self) -> None:
        """Raises `MissingCode`."""
        try:
            function = import_function(self.name, self._keys.folder)
            self._wanted = wanted_by(function, self._offered, self._keys.args, self._may_yield)
        except (Exception, SystemExit) as error:
            reason = str(error) if isinstance(error, MissingCode) else _described(error)
            raise self._missing(reason) from None
        self._function = function

    def takes(self, argument: str) -> bool:
        """Raises `MissingCode`."""
        self.load()
        return argument in self._wanted

    def args(self, variables: Variables) -> dict[str, Any]:
        """Raises `Failed`."""
        return dict(exact_json.loads(self._args.render(variables))) if self._args else {}

    async def arguments(self, variables: Variables, **more: object) -> bytes:
        """The arguments that the function asks for, as JSON. Raises `Failed`, or `MissingCode`."""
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
        async with self.as_outcomes(otherwise, self._timeout):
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
            late = f"no answer within {self._timeout:g} s"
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
    """The error with its place in the user's code, since no traceback is logged for a record."""
    words = f"{type(error).__name__}: {error}".removesuffix(": ")
    for frame, line in traceback.walk_tb(error.__traceback__):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in ("fanfold", "fanfold_jobs") and package not in sys.stdlib_module_names:
            return f"{words} ({Path(frame.f_code.co_filename).name}, line {line})"
    return words
