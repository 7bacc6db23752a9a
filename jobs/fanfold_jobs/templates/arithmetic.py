"""Arithmetic on numbers as they are written, in decimal, so that 0.10 + 0.20 is 0.30."""

import math
import operator
import sys
from collections.abc import Callable, Iterable
from decimal import MAX_PREC, ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from fractions import Fraction
from typing import Any

from jinja2 import Environment, pass_environment
from jinja2.filters import do_round, make_attrgetter

from fanfold.base import exact_json
from fanfold_jobs.templates.budget import BUDGET
from fanfold_jobs.templates.values import BadFilterInput, present

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
}

# Plain `round` stays Python's. A `once_per` value may rest on which way a half goes.
_ROUNDINGS = {"ceil": ROUND_CEILING, "floor": ROUND_FLOOR}
_EXACT = Context(prec=MAX_PREC)
# Past this many digits, or this exponent, exact arithmetic would be slow, so floats are used.
_MAX_DIGITS = 100


def calculate(symbol: str, left: Any, right: Any) -> Any:
    """A sum or a difference keeps its operands' decimals. Other results are plain floats."""
    result = OPERATORS[symbol](left, right)
    if not isinstance(result, float) or not math.isfinite(result):
        return result
    first, second = _as_written(left), _as_written(right)
    if first is None or second is None:
        return result
    if symbol in ("+", "-"):
        exact = _EXACT.add(first, second) if symbol == "+" else _EXACT.subtract(first, second)
        text = f"{exact:zf}"
        return exact_json.decimal(text) if "." in text else float(text)
    if symbol == "**" and abs(right) > _MAX_DIGITS:
        return result
    return float(OPERATORS[symbol](Fraction(first), Fraction(second)))


@pass_environment
def to_sum(
    environment: Environment, items: Iterable[Any], attribute: Any = None, start: Any = 0
) -> Any:
    if attribute is not None:
        items = map(make_attrgetter(environment, attribute), items)
    total = start
    for item in items:
        BUDGET.get().spend(steps=0)
        if isinstance(item, str):
            raise BadFilterInput("holds text; make numbers of it with map('float') before sum")
        total = calculate("+", total, present(item, "an item to sum"))
    return total


def to_rounded(value: Any, precision: int = 0, method: Any = "common") -> Any:
    number = _as_written(value) if isinstance(value, float) else None
    if number is None or method not in _ROUNDINGS:
        return do_round(value, precision, method)
    return float(number.quantize(Decimal(1).scaleb(-precision), _ROUNDINGS[method], _EXACT))


def _as_written(number: float) -> Decimal | None:
    """None for a float that only approximates its value, as the result of 1 / 3 does."""
    if isinstance(number, int):
        return Decimal(number)
    text = repr(number)
    if not math.isfinite(number) or len(text) > _MAX_DIGITS:
        return None
    if abs(int(text.lower().partition("e")[2] or 0)) > _MAX_DIGITS:
        return None
    written = Decimal(text)
    is_short = len(written.as_tuple().digits) <= sys.float_info.dig
    return written if is_short or isinstance(number, exact_json.Written) else None
