"""Values as text, and the characters that text from outside must not hold."""

import math
import re
from datetime import date, time

from fanfold.base.exact_json import Written

CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")

# White space, and what copying leaves unseen: zero-width characters and marks of direction.
_INVISIBLE = " \t\n\v\f\r\x85\xa0\xad\u1680\u205f\u2060\u3000\ufeff" + "".join(
    map(chr, [*range(0x2000, 0x2010), *range(0x2028, 0x2030), *range(0x2066, 0x206A)])
)


class Unprintable(ValueError):
    """A value, such as null or a list, that has no form as text."""


def scalar_text(value: object, label: str) -> str:
    """The value as JSON would spell it, without quotes. `label` names it in an error."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | Written) or (isinstance(value, float) and math.isfinite(value)):
        return repr(value)
    if isinstance(value, date | time):
        return value.isoformat()
    ending = "" if value is None else ", which cannot be printed"
    raise Unprintable(f"{label} is {kind_of(value)}{ending}")


def trimmed(text: str) -> str:
    """Without anything invisible at its ends."""
    return text.strip(_INVISIBLE)


def kind_of(value: object) -> str:
    match value:
        case None:
            return "null"
        case bool():
            return "a boolean"
        case str():
            return "text"
        case float() if not math.isfinite(value):
            return "no finite number"
        case int() | float():
            return "a number"
        case dict():
            return "an object"
        case date():
            return "a date"
    return "a function" if callable(value) else "a list"
