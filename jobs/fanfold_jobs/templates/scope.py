"""What a template may name in its place in the job file, checked before any record is read."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, tzinfo
from itertools import chain
from typing import Any, Self
from zoneinfo import ZoneInfo

from jinja2 import nodes

from fanfold.base.suggestions import suggestion
from fanfold_contracts.engine.errors import UsageError
from fanfold_jobs.assets import Assets
from fanfold_jobs.templates.call_checks import unknown_names, wrong_calls
from fanfold_jobs.templates.rewriting import path_of
from fanfold_jobs.templates.sandbox import SANDBOXES

JINJA_NAMES = frozenset(["caller", "kwargs", "loop", "varargs", *SANDBOXES[False].globals])
FIXED_FIELDS: dict[str, tuple[str, ...]] = {
    "run": ("id", "date"),
    "reply": ("status", "headers", "json", "text"),
}


@dataclass
class Usage:
    """What a job's templates were seen to use, from which a preview draws its warnings."""

    warnings: set[str] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)
    params: set[str] = field(default_factory=set)
    all_params: bool = False
    """A template takes `params` as a whole."""
    shown_in_utc: set[str] = field(default_factory=set)
    """The keys of the templates that have shown a moment in UTC, as the job has no zone."""


@dataclass(frozen=True)
class Scope:
    """A place in a job: its dotted key, and the variables that a template there may name."""

    key: str
    variables: tuple[str, ...]
    assets: Assets = field(default_factory=Assets)
    fixed_fields: Mapping[str, tuple[str, ...]] = field(default_factory=FIXED_FIELDS.copy)
    timezone: str | None = None
    checks_calls: bool = True
    usage: Usage = field(default_factory=Usage)
    job: str = ""
    locale: Callable[[Mapping[str, Any]], str] | None = None
    """Gives the name of a record's locale."""

    def at(self, key: str) -> Self:
        return replace(self, key=f"{self.key}.{key}" if self.key else key)

    def knowing(self, *variables: str) -> Self:
        return replace(self, variables=(*self.variables, *variables))

    def only(self, *variables: str) -> Self:
        return replace(self, variables=tuple(it for it in self.variables if it in variables))

    def wrong(self, problem: str) -> UsageError:
        return UsageError(f"{self.key} {problem}")

    @contextmanager
    def reading_files(self) -> Iterator[None]:
        try:
            yield
        except ValueError as problem:
            raise self.wrong(str(problem)) from None

    def default_zone(self) -> tzinfo:
        """The zone in which `date` is about to show a UTC moment."""
        if self.timezone:
            return ZoneInfo(self.timezone)
        self.usage.shown_in_utc.add(self.key)
        return UTC

    def check(
        self, tree: nodes.Template, defined: Collection[str] | None = None
    ) -> tuple[frozenset[str], frozenset[str]]:
        """Return the variables and the secrets that the template uses.

        `defined` are the names that the template, and the files it is put together with, define.
        """
        self._check_vocabulary(tree)
        own = names_defined_in([tree]) if defined is None else defined
        loaded = [name.name for name in tree.find_all(nodes.Name) if name.ctx == "load"]
        self.usage.variables.update(loaded)
        if "secret" in loaded and "secret" not in self.variables:
            raise self.wrong(
                "uses a secret, which only a URL, a header or auth may, as it is recorded."
            )
        for name in loaded:
            if name not in (*self.variables, *own, *JINJA_NAMES):
                raise self.wrong(
                    f"uses {name}, but the variables here are {', '.join(self.variables)}"
                    + suggestion(name, self.variables)
                )
        fields = _fields(tree)
        for holder, name in fields:
            if holder not in own and name not in (known := self.fixed_fields.get(holder, (name,))):
                has = f"only {', '.join(known)}" if known else "nothing"
                raise self.wrong(f"uses {holder}.{name}, but {holder} has {has}.")
        params = [name for holder, name in fields if holder == "params"]
        self.usage.params.update(params)
        self.usage.all_params |= len(params) < loaded.count("params")
        secrets = [name for holder, name in fields if holder == "secret"]
        if len(secrets) != loaded.count("secret") or not all(
            re.fullmatch(r"[A-Za-z0-9_]+", name) for name in secrets
        ):
            raise self.wrong("must name each secret outright, as in secret.TOKEN.")
        return frozenset(loaded) & frozenset(self.variables), frozenset(secrets)

    def _check_vocabulary(self, tree: nodes.Template) -> None:
        if tree.find((nodes.Import, nodes.FromImport)):  # type: ignore[arg-type]
            raise self.wrong("cannot import another template, but it can include or extend one.")
        mistakes = chain(unknown_names(tree), wrong_calls(tree) if self.checks_calls else ())
        if mistake := next(mistakes, None):
            raise self.wrong(mistake.problem + suggestion(mistake.word, mistake.known))


def names_defined_in(trees: Iterable[nodes.Template]) -> set[str]:
    names = set()
    for tree in trees:
        names |= {name.name for name in tree.find_all(nodes.Name) if name.ctx != "load"}
        names |= {macro.name for macro in tree.find_all(nodes.Macro)}
        names |= {"super"} if tree.find(nodes.Extends) else set()
    return names


def _fields(node: nodes.Node) -> list[tuple[str, str]]:
    """Each `variable.name`, `variable['name']` and `variable.get('name')`, as those two names."""
    children = list(node.iter_child_nodes())
    found = []
    if isinstance(node, nodes.Call) and isinstance(method := node.node, nodes.Getattr):
        # In `params.items()`, items is no field.
        children[0] = method.node
        match method, node.args:
            case nodes.Getattr(node=nodes.Name(name=holder), attr="get"), [
                nodes.Const(value=str(name)),
                *_,
            ]:
                found.append((holder, name))
    elif (path := path_of(node)) and len(path) == 2:
        found.append((path[0], path[1]))
    return found + [each for child in children for each in _fields(child)]
