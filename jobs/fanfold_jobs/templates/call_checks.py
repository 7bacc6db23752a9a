"""Finding, when a job is read, a call of a filter or a test that could never work."""

import inspect
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from jinja2 import nodes

from fanfold_jobs.templates.dates import NO_ZONE, zone_named
from fanfold_jobs.templates.locales import STYLES
from fanfold_jobs.templates.sandbox import SANDBOXES

# These filters call a filter or a test, which is named by their argument at this position.
_NAMES_ANOTHER = {
    "map": ("filter", 0),
    "select": ("test", 0),
    "reject": ("test", 0),
    "selectattr": ("test", 1),
    "rejectattr": ("test", 1),
}


class Mistake(NamedTuple):
    problem: str
    word: str = ""
    """What may be a misspelling of one of `known`."""
    known: Collection[str] = ()


def unknown_names(tree: nodes.Template) -> Iterator[Mistake]:
    for used in tree.find_all((nodes.Filter, nodes.Test)):
        yield from _unknown(_kind(used), used.name)


def wrong_calls(tree: nodes.Template) -> Iterator[Mistake]:
    for used in tree.find_all((nodes.Filter, nodes.Test)):
        if not (used.dyn_args or used.dyn_kwargs):
            keywords = {each.key: each.value for each in used.kwargs}
            yield from _in_call(_kind(used), used.name, used.args, keywords)  # type: ignore[arg-type]


def _kind(used: nodes.Node) -> str:
    return "filter" if isinstance(used, nodes.Filter) else "test"


def _unknown(kind: str, name: str) -> Iterator[Mistake]:
    sandbox = SANDBOXES[False]
    if name not in (known := sandbox.public_filters if kind == "filter" else sandbox.tests):
        yield Mistake(f"uses the unknown {kind} {name}", name, known)


def _in_call(
    kind: str, name: str, args: Sequence[nodes.Expr], keywords: dict[str, nodes.Expr]
) -> Iterator[Mistake]:
    if kind == "filter" and name in _NAMES_ANOTHER:
        other_kind, position = _NAMES_ANOTHER[name]
        match args[position:]:
            case [nodes.Const(value=str(other)), *rest]:
                yield from (
                    list(_unknown(other_kind, other)) or _in_call(other_kind, other, rest, keywords)
                )
            case [] if name == "map":
                yield from _unknown_keywords("the filter map", keywords, ["attribute", "default"])
        return
    yield from _in_arguments(f"the {kind} {name}", _parameters(kind, name), len(args), keywords)
    zone = keywords.get("timezone")
    if name == "date" and isinstance(zone, nodes.Const) and not zone_named(str(zone.value)):
        yield Mistake(f"gives the filter date {zone.value!r}, which {NO_ZONE}")
    style = keywords.get("style")
    if name == "date" and isinstance(style, nodes.Const) and style.value not in STYLES:
        yield Mistake(f"gives the filter date a style that is none of {', '.join(STYLES)}")


def _parameters(kind: str, name: str) -> list[inspect.Parameter]:
    """Those that follow the input."""
    sandbox = SANDBOXES[False]
    functions: dict[str, Any] = sandbox.filters if kind == "filter" else sandbox.tests
    function = inspect.unwrap(functions[name])
    skipped = 2 if hasattr(function, "jinja_pass_arg") else 1
    return list(inspect.signature(function).parameters.values())[skipped:]


def _in_arguments(
    called: str, parameters: list[inspect.Parameter], count: int, keywords: Collection[str]
) -> Iterator[Mistake]:
    if any(each.kind is each.VAR_POSITIONAL for each in parameters):
        return
    named = [each.name for each in parameters if each.kind is not each.POSITIONAL_ONLY]
    yield from _unknown_keywords(called, keywords, named)
    positional = [each.name for each in parameters if each.kind is not each.KEYWORD_ONLY]
    if count > len(positional):
        taken = [it.name + ("=…" if it.kind is it.KEYWORD_ONLY else "") for it in parameters]
        yield Mistake(f"gives {called} too many arguments; it takes {', '.join(taken) or 'none'}")
    for index, each in enumerate(parameters):
        if index < count and each.name in keywords:
            yield Mistake(f"gives {called} two values for {each.name}")
        elif index >= count and each.name not in keywords and each.default is each.empty:
            yield Mistake(f"gives {called} no value for {each.name}")


def _unknown_keywords(
    called: str, keywords: Collection[str], known: list[str]
) -> Iterator[Mistake]:
    for keyword in keywords:
        if keyword not in known:
            taken = ", ".join(known) or "none"
            yield Mistake(
                f"gives {called} the argument {keyword}, but it has {taken}", keyword, known
            )
