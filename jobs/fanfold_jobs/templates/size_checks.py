"""Refusing, before it runs, an operation whose result could dwarf its arguments."""

import re
from collections.abc import Sequence
from typing import Any

from fanfold_jobs.templates.budget import check_size
from fanfold_jobs.templates.values import Unrenderable, as_text

WIDEST = 10_000
NUMBER_BITS = 10_000

_TAKE_A_WIDTH = {"batch", "center", "indent", "ljust", "rjust", "round", "slice", "zfill"}
_PERCENT_FIELD = re.compile(r"%%|%(?:\([^)]*\))?([-+ #0-9.*]*)")
_BRACE_FIELD = re.compile(r"\{\{|\{[^{}:]*:?([^{}]*\{?)")


def check_operator(operator: str, left: Any, right: Any) -> None:
    if operator == "%" and isinstance(left, str):
        _check_format(_PERCENT_FIELD, left, right if isinstance(right, tuple) else [right])
    elif isinstance(left, int) and isinstance(right, int):
        bits = left.bit_length()
        if (operator == "*" and bits + right.bit_length() > NUMBER_BITS) or (
            operator == "**" and (bits - 1) * right > NUMBER_BITS
        ):
            raise Unrenderable("the template makes too large a number")
    elif operator == "*":
        for repeated, times in (left, right), (right, left):
            if isinstance(repeated, str | list | tuple) and isinstance(times, int):
                check_size(len(repeated) * times)


def check_call(name: str, subject: Any, arguments: Sequence[Any], *, method: bool) -> None:
    """For the filter, or the method of a text, that has this name."""
    if name in _TAKE_A_WIDTH:
        for argument in arguments:
            _check_width(argument)
    if name == "format":
        _check_format(_BRACE_FIELD if method else _PERCENT_FIELD, subject, arguments)
    elif name in ("indent", "replace", "wordwrap"):
        texts = [argument for argument in arguments if isinstance(argument, str)]
        added = max(map(len, texts), default=0)
        if name == "indent":
            added = max([added, *(width for width in arguments if isinstance(width, int))])
            places = len(subject.splitlines())
        elif name == "replace":
            places = max(map(subject.count, texts[:1]), default=0)
        else:
            places = len(subject)
        check_size(places * added)


def _check_width(width: object) -> None:
    if isinstance(width, int) and abs(width) > WIDEST:
        raise Unrenderable(f"a width or precision is over {WIDEST:,}")


def _check_format(field: re.Pattern[str], layout: str, values: Sequence[Any]) -> None:
    if len(values) == 1 and isinstance(values[0], dict):
        values = [values[0][name] for name in re.findall(r"%\(([^)]*)\)", layout)]
    longest = max((len(as_text(value, "a formatted value")) for value in values), default=0)
    size = 0
    for options in field.findall(layout):
        if options.endswith("{") or (field is _PERCENT_FIELD and "*" in options):
            raise Unrenderable("a format must state its widths itself")
        widths = [int(digits) for digits in re.findall(r"[0-9]+", options)]
        _check_width(max(widths, default=0))
        size += longest + sum(widths)
    check_size(size)
