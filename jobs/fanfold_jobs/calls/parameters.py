"""Which arguments a function asks for, by the names of its parameters."""

import inspect
from collections.abc import Callable, Collection
from typing import Any

from fanfold.base.introspection import signature_of
from fanfold.base.suggestions import suggestion
from fanfold.outcomes import MissingCode


def wanted_by(
    function: Callable[..., Any], offered: list[str], args: Collection[str], may_yield: bool
) -> list[str]:
    """Raises `MissingCode` if the function could not be called. It must take each of `args`."""
    yields = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
    if yields and not may_yield:
        raise MissingCode("only a source may be a generator")
    signature = signature_of(function)
    parameters = signature.parameters
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    wanted = [name for name in offered if takes_all or name in parameters or name in args]
    try:
        signature.bind(**dict.fromkeys(wanted))
    except TypeError as problem:
        unknown = (name for name in parameters if name not in offered)
        advice = suggestion(next(unknown, ""), offered).rstrip(".")
        raise MissingCode(
            f"{problem}; the arguments here are {', '.join(offered)}{advice}"
        ) from None
    return wanted
