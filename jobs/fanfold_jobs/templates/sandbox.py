"""The Jinja environment: a short list of methods, and every operation within the budget."""

import functools
from collections.abc import Callable
from datetime import date
from typing import Any

from jinja2 import StrictUndefined, pass_context
from jinja2.runtime import BlockReference, Context, LoopContext, Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment
from markupsafe import Markup, escape

from fanfold_jobs.templates import size_checks
from fanfold_jobs.templates.arithmetic import OPERATORS, calculate
from fanfold_jobs.templates.budget import BUDGET, bounded_join, charged, counted
from fanfold_jobs.templates.escaping import ENCODERS, PRINTERS, Escaped
from fanfold_jobs.templates.filters import OWN_FILTERS, TRUTHS, unless_null
from fanfold_jobs.templates.json_values import as_json
from fanfold_jobs.templates.values import (
    BadFilterInput,
    Unrenderable,
    as_text,
    defined,
    field,
    present,
)

INCLUDED = ":included"
"""Among a template's globals: the function that gives the template of a file that it names."""

_METHODS: dict[type, str] = {
    str: "capitalize casefold center count endswith find format isalnum isalpha isdigit join ljust"
    " lower lstrip partition removeprefix removesuffix replace rjust rpartition rsplit rstrip"
    " split splitlines startswith strip title upper zfill",
    dict: "get items keys values",
    list: "count index",
    date: "isocalendar isoformat isoweekday replace strftime weekday",
    LoopContext: "changed cycle",
}
_TEXT_FILTERS = (
    "capitalize center e escape forceescape format indent lower replace safe string striptags"
    " title trim truncate upper wordcount wordwrap"
)
_OTHER_FILTERS = (
    "abs batch count dictsort filesizeformat first groupby items last length list map max min"
    " reject rejectattr reverse select selectattr slice sort unique"
)
_TAKE_NULL = {"bool", "d", "default", "float", "int", "tojson"}


class Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(OPERATORS)
    concat = staticmethod(bounded_join)

    def __init__(self, *, html: bool) -> None:
        super().__init__(
            autoescape=html, undefined=StrictUndefined, keep_trailing_newline=True, optimized=False
        )
        self.globals = {name: self.globals[name] for name in ("dict", "namespace", "range")}
        kept = {name: self.filters[name] for name in f"{_TEXT_FILTERS} {_OTHER_FILTERS}".split()}
        self.filters = {name: _guarded(name, run) for name, run in (kept | OWN_FILTERS).items()}
        self.public_filters = frozenset(self.filters)
        self.filters |= _REWRITTEN

    def getitem(self, obj: Any, argument: Any) -> Any:
        return field(obj, argument, "an item", f"an item's {argument}")

    getattr = getitem  # type: ignore[assignment]

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        size_checks.check_operator(operator, left, right)
        return charged(calculate(operator, left, right))

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        BUDGET.get().spend()
        result = super().call(context, function, *args, **kwargs)
        rendered = (
            isinstance(function, Macro | LoopContext | BlockReference) and not self.autoescape
        )
        return Escaped(result) if rendered else result


def _guarded(name: str, run: Callable[..., Any]) -> Callable[..., Any]:
    position = 1 if hasattr(run, "jinja_pass_arg") else 0
    takes_text = name in _TEXT_FILTERS.split()

    @functools.wraps(run)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        subject, arguments = args[position], args[position + 1 :]
        if subject is None and name not in _TAKE_NULL:
            raise BadFilterInput("is null")
        if takes_text:
            subject = as_text(subject, f"the input of {name}")
        if name == "replace" and None in arguments[:2]:
            raise Unrenderable("an argument of replace is null")
        size_checks.check_call(name, subject, [*arguments, *kwargs.values()], method=False)
        return charged(run(*args[:position], subject, *arguments, **kwargs))

    return guarded


@pass_context
def _filter(context: Context, value: Any, name: str, label: str, /, *args: Any, **kw: Any) -> Any:
    try:
        return context.environment.call_filter(name, value, args, kw, context, context.eval_ctx)
    except BadFilterInput as problem:
        raise Unrenderable(f"{label} {problem}") from None


@pass_context
def _method(context: Context, holder: Any, name: str, label: str, /, *args: Any, **kw: Any) -> Any:
    present(holder, label)
    if not any(isinstance(holder, of) and name in names.split() for of, names in _METHODS.items()):
        raise Unrenderable(f"{label} has no method {name}")
    if name == "replace" and context.eval_ctx.autoescape and Markup in map(type, args[1:2]):
        # As the filter of this name does, so that the new markup is not escaped with the text.
        holder = escape(holder)
    method = getattr(holder, name)
    if isinstance(holder, str):
        if name == "join":
            return charged(OWN_FILTERS["join"](context.eval_ctx, *args, holder))
        size_checks.check_call(name, holder, [*args, *kw.values()], method=True)
        method = SANDBOXES[False].wrap_str_format(method) or method
    return charged(method(*map(defined, args), **kw))


@pass_context
def _included(context: Context, name: Any) -> Any:
    BUDGET.get().spend()
    return context[INCLUDED](as_text(name, "the name of an included file"))


def _truth(value: Any, label: str) -> bool:
    if isinstance(value, str) and value and TRUTHS.get(value.strip().lower()) is False:
        raise Unrenderable(f"{label} is text that spells false, so it needs the bool filter")
    return bool(value)


# What rewritten templates call. No template can spell these names.
_REWRITTEN: dict[str, Callable[..., Any]] = {
    ":charged": charged,
    ":counted": counted,
    ":escaped": Escaped,
    ":field": field,
    ":filter": _filter,
    ":included": _included,
    ":json": as_json,
    ":method": _method,
    ":present": present,
    ":truth": _truth,
    ":unless-null": unless_null,
    **ENCODERS,
    **{f":{context}-text": printer for context, printer in PRINTERS.items()},
}
SANDBOXES = {html: Sandbox(html=html) for html in (False, True)}
