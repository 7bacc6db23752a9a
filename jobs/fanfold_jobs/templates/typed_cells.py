"""Dates and numbers as people type them. What could mean two things is refused."""

# ruff: noqa: DTZ007 - a typed date has no zone, and is only printed

import re
from contextlib import suppress
from datetime import datetime
from decimal import Decimal

from fanfold_jobs.templates.values import BadFilterInput

_MAX_DATE = 100
_NO_DATE = "is not a date such as 2026-01-31"
_DAYS = (
    *("%d.%m.%Y", "%d. %m. %Y", "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"),
)
_DAY_AND_TIME = re.compile(r"(.*?)(?:,? ([0-9]{1,2}:[0-9]{2})(:[0-9]{2})?( [AP]M)?)?", re.I | re.S)
_GROUPED = {
    point: re.compile(
        rf"[+-]?[1-9][0-9]{{0,2}}([{other} '\u2019\xa0\u202f])(?:[0-9]{{2,3}}\1)*[0-9]{{3}}"
        rf"(?:[{point}][0-9]*)?"
    )
    for point, other in (".,", ",.")
}


class AmbiguousNumber(BadFilterInput):
    """The text is some number, so a filter's default must not stand in for it."""


def typed_date(text: str, given: str | None) -> datetime:
    text, found = text.strip(), set()
    if given is not None:
        try:
            return datetime.strptime(text, given)
        except ValueError:
            raise BadFilterInput(f"is not a date laid out as {given}") from None
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if len(text) <= _MAX_DATE and (parts := _DAY_AND_TIME.fullmatch(text)):
        day, minutes, seconds, half = parts.groups("")
        time = (minutes or "0:00") + (seconds or ":00") + half
        clock = "%I:%M:%S %p" if half else "%H:%M:%S"
        for layout in _DAYS:
            # Python keeps only five layouts compiled, so those that cannot fit are not tried.
            if re.sub(r"%.", "", layout) == re.sub(r"\w", "", day):
                with suppress(ValueError):
                    found.add(datetime.strptime(f"{day} {time}", f"{layout} {clock}"))
    if len(found) != 1:
        trouble = "may have the day or the month first" if found else _NO_DATE
        raise BadFilterInput(f"{trouble}; give its layout, as in date(given='%d/%m/%Y')")
    return found.pop()


def typed_number(text: str, given: str | None) -> Decimal | None:
    """None if it is no number. `given` is its decimal mark."""
    text = text.strip().replace("\u2212", "-")
    found = {point: it for point in _GROUPED if (it := _with_mark(text, point)) is not None}
    if given and found and given not in found:
        raise AmbiguousNumber(f"is not a number with the decimal mark {given!r}")
    if given:
        return found.get(given)
    if len(set(map(str, found.values()))) > 1:
        raise AmbiguousNumber(
            "may have a decimal mark or a thousands mark; give the filter the decimal mark,"
            " as in given='.' or given=','"
        )
    return next(iter(found.values()), None)


def _with_mark(text: str, point: str) -> Decimal | None:
    grouped = _GROUPED[point].fullmatch(text)
    digits = text.replace(grouped[1], "") if grouped else text
    if point == "." or "." not in digits:
        with suppress(ArithmeticError):
            return Decimal(digits.replace(point, "."))
    return None
