"""Reaching into data and printing it. A `label` is the expression as its author wrote it."""

from datetime import date
from typing import Any

from jinja2 import StrictUndefined, Undefined
from jinja2.runtime import LoopContext
from jinja2.utils import Namespace

from fanfold.base.text import Unprintable, scalar_text


class Unrenderable(Exception):
    """The data does not fit the template."""


class BadFilterInput(Unrenderable):
    """A filter's input is not what it takes. The message follows that input's label."""


def field(holder: Any, name: Any, holder_label: str, label: str) -> Any:
    """`holder.name` or `holder[name]`. It never gives a method, so `order.items` is data."""
    if isinstance(holder, Undefined):
        return holder
    if holder is None:
        return StrictUndefined(f"{label} is missing, as {holder_label} is null")
    try:
        if isinstance(holder, date | tuple | LoopContext | Namespace) and isinstance(name, str):
            if not name.startswith("_") and not callable(found := getattr(holder, name)):
                return found
        elif isinstance(holder, dict) and type(name) is int and name not in holder:
            # JSON has only text for keys.
            return holder[str(name)]
        else:
            return holder[name]
    except (LookupError, TypeError, AttributeError):
        pass
    return StrictUndefined(f"{label} is missing")


def defined(value: Any) -> Any:
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()  # noqa: SLF001 - Jinja documents it for this use
    return value


def present(value: Any, label: str) -> Any:
    if value is None:
        raise Unrenderable(f"{label} is null")
    return defined(value)


def as_text(value: Any, label: str) -> str:
    if isinstance(value, str):
        return value
    try:
        return scalar_text(value, label)
    except Unprintable as problem:
        defined(value)
        raise Unrenderable(str(problem)) from None
