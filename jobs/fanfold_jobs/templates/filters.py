"""Fanfold's own filters, and strict versions of those that Jinja lets guess."""

from collections.abc import Callable, Iterable
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Undefined, pass_context, pass_eval_context
from jinja2.filters import make_attrgetter
from jinja2.nodes import EvalContext
from jinja2.runtime import Context as RenderContext
from markupsafe import Markup, escape

from fanfold.base import exact_json
from fanfold.base.text import trimmed
from fanfold_jobs.templates.arithmetic import to_rounded, to_sum
from fanfold_jobs.templates.budget import bounded_join
from fanfold_jobs.templates.dates import to_date
from fanfold_jobs.templates.escaping import Escaped
from fanfold_jobs.templates.json_values import as_json
from fanfold_jobs.templates.locales import in_currency, locale_in
from fanfold_jobs.templates.typed_cells import AmbiguousNumber, typed_number
from fanfold_jobs.templates.values import BadFilterInput, Unrenderable, as_text

TRUTHS = {
    **dict.fromkeys(["true", "t", "yes", "y", "on", "1"], True),
    **dict.fromkeys(["false", "f", "no", "n", "off", "0", ""], False),
    # A spreadsheet saves its booleans in its user's language.
    **dict.fromkeys(["wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"], True),
    **dict.fromkeys(["falsch", "faux", "falso", "onwaar"], False),
}
_HTML_IN_JSON = {ord(character): f"\\u{ord(character):04x}" for character in "<>&'"}


def to_bool(value: Any) -> bool:
    truth = False if value is None else TRUTHS.get(as_text(value, "the value").strip().lower())
    if truth is None:
        raise BadFilterInput("is neither true nor false; compare it with the word that means true")
    return truth


def to_money(
    value: Any,
    currency: str = "",
    *,
    decimals: int = 2,
    thousands: str = ",",
    point: str = ".",
    given: str | None = None,
) -> str:
    if not isinstance(currency, str) or decimals not in range(19):
        raise Unrenderable("money takes a currency, and decimals=0 to 18")
    if isinstance(value, str):
        value = value.strip().removeprefix(currency).removesuffix(currency)
    number = _number(value, given)
    rounded = number.quantize(Decimal(10) ** -decimals, ROUND_HALF_UP, Context(prec=200))
    amount = f"{rounded:z,f}".translate({ord(","): thousands[:8], ord("."): point[:8]})
    return f"{amount} {currency}" if currency else amount


@pass_context
def to_currency(
    context: RenderContext, value: Any, code: Any, *, minor: bool = False, given: str | None = None
) -> str:
    code = as_text(code, "the currency")
    if isinstance(value, str):
        value = value.strip().removeprefix(code).removesuffix(code)
    if (amount := _number(value, given)).adjusted() > 20:
        raise BadFilterInput("is too large for an amount")
    return in_currency(amount, code, locale_in(context), minor=minor)


def _number(value: Any, given: str | None) -> Decimal:
    if given not in (None, ".", ","):
        raise AmbiguousNumber("cannot be read: given is the decimal mark, '.' or ','")
    text = as_text(value, "the value")
    number = typed_number(text, given if isinstance(value, str) else ".")
    if number is None:
        raise BadFilterInput("is not a number")
    if not number.is_finite() or number.adjusted() > 150:
        raise BadFilterInput("is not a usable number")
    return number


def _converter(kind: Callable[[Any], object]) -> Callable[..., object]:
    def convert(value: Any, default: object = None, *, given: str | None = None) -> object:
        try:
            return kind(value if isinstance(value, bool) else _number(value, given))
        except Unrenderable as problem:
            if default is None or isinstance(problem, AmbiguousNumber):
                raise
            return default

    return convert


def or_default(value: Any, default_value: Any = "", boolean: bool = False) -> Any:
    """Blank text counts as missing, since a table has no other way to leave a value out."""
    is_blank = isinstance(value, str) and not trimmed(value)
    if is_blank and not (default_value is None or isinstance(default_value, Undefined)):
        return default_value
    return unless_null(value, default_value, boolean)


def unless_null(value: Any, default_value: Any = "", boolean: bool = False) -> Any:
    absent = value is None or isinstance(value, Undefined) or (boolean and not value)
    return default_value if absent else value


@pass_eval_context
def join(context: EvalContext, items: Iterable[Any], d: str = "", attribute: Any = None) -> str:
    if attribute is not None:
        items = map(make_attrgetter(context.environment, attribute), items)
    texts = [as_text(item, "an item to join") for item in items]
    markup = context.autoescape and any(isinstance(text, Markup) for text in (d, *texts))
    pieces = [piece for text in texts for piece in (d, text)][1:]
    return Markup(bounded_join(map(escape, pieces))) if markup else bounded_join(pieces)


@pass_eval_context
def to_json(context: EvalContext, value: Any) -> str:
    text = exact_json.dumps(as_json(value, "the value")).decode()
    return Markup(text.translate(_HTML_IN_JSON)) if context.autoescape else text


def to_query(value: Any) -> str:
    if isinstance(value, dict):
        pairs = [(name, as_text(item, name)) for name, item in value.items()]
        return Escaped(urlencode(pairs, quote_via=quote))
    return Escaped(quote(as_text(value, "the value"), safe=""))


OWN_FILTERS: dict[str, Callable[..., Any]] = {
    "bool": to_bool,
    "currency": to_currency,
    "d": or_default,
    "date": to_date,
    "default": or_default,
    "float": _converter(float),
    "int": _converter(int),
    "join": join,
    "money": to_money,
    "round": to_rounded,
    "sum": to_sum,
    "tojson": to_json,
    "urlencode": to_query,
}
