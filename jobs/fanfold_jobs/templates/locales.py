"""A record's locale, and what it calls months, days and amounts of money."""

import re
from datetime import date
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache

from babel import Locale, UnknownLocaleError
from babel.dates import format_date
from babel.numbers import format_currency, get_currency_precision, is_currency
from jinja2.runtime import Context

from fanfold_jobs.templates.values import Unrenderable

LOCALE = ":locale"
"""Among a template's globals: the function that gives a record's locale, or None."""
NO_LOCALE = "is not a locale such as 'de' or 'pt-BR'"
STYLES = ("short", "medium", "long", "full")

# strftime's codes, as Unicode's date patterns. Some languages inflect a month that follows a day.
_NAMES = {"%a": "EEE", "%A": "EEEE", "%b": "MMM", "%B": "MMMM"}
_NAMES_WITH_NO_DAY = _NAMES | {"%b": "LLL", "%B": "LLLL"}


def locale_in(context: Context) -> Locale:
    name = context[LOCALE](context.parent) if context[LOCALE] else "en"
    if (locale := locale_named(name[:100])) is None:
        raise Unrenderable(f"the locale {name[:100]!r} {NO_LOCALE}")
    return locale


@lru_cache(maxsize=1024)
def locale_named(name: str) -> Locale | None:
    """A region that has no data for the language, as in `de-US`, gives the language alone."""
    name = name.strip().replace("-", "_")
    for attempt in name, name.partition("_")[0]:
        try:
            return Locale.parse(attempt)
        except (UnknownLocaleError, ValueError):
            continue
    return None


# A run's records have the same few days.
@lru_cache(maxsize=4096)
def in_style(day: date, style: str, locale: Locale) -> str:
    if style not in STYLES:
        raise Unrenderable(f"date's style must be one of {', '.join(STYLES)}")
    return format_date(day, style, locale)


def with_local_names(layout: str, day: date, locale: Locale) -> str:
    """A layout for strftime, with the names of the month and the weekday filled in."""
    names = _NAMES if re.search("%-?[de]", layout) else _NAMES_WITH_NO_DAY
    return re.sub(
        "%[%aAbB]",
        lambda code: format_date(day, names[code[0]], locale) if code[0] in names else code[0],
        layout,
    )


def in_currency(amount: Decimal, code: str, locale: Locale, *, minor: bool) -> str:
    code = code.strip().upper()
    decimals = _decimals_of(code[:100])
    amount = amount.scaleb(-decimals) if minor else amount
    # Babel would take a half to the even side. Adding 0 drops the sign of -0.00.
    rounded = amount.quantize(Decimal(10) ** -decimals, ROUND_HALF_UP) + 0
    return format_currency(rounded, code, locale=locale)


@lru_cache(maxsize=512)
def _decimals_of(code: str) -> int:
    if not is_currency(code):
        raise Unrenderable(f"{code!r} is not a currency's code such as 'EUR'")
    return get_currency_precision(code)
