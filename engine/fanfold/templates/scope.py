"""What a template may name in its place in the job file, checked before any record is read."""

import difflib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from jinja2 import nodes

from fanfold.templates.rewriting import path_of
from fanfold.templates.sandbox import SANDBOXES
from fanfold_contracts.errors import UsageError

JINJA_NAMES = frozenset(["caller", "kwargs", "loop", "varargs", *SANDBOXES[False].globals])
_FIXED_FIELDS: dict[str, tuple[str, ...]] = {
    "run": ("id", "date"),
    "reply": ("status", "headers", "json", "text"),
}
_OTHER_FILES = (nodes.Extends, nodes.Include, nodes.Import, nodes.FromImport)


def nearest(word: str, known: Collection[str]) -> str | None:
    return next(iter(difflib.get_close_matches(word.lower(), list(known), n=1)), None)


def suggestion(word: str, known: Collection[str]) -> str:
    """The end of a sentence that has called `word` unknown."""
    return f"; did you mean {close}?" if (close := nearest(word, known)) else "."


@dataclass(frozen=True)
class Scope:
    key: str
    variables: tuple[str, ...]
    files: Mapping[str, str] = field(default_factory=dict)
    fixed_fields: Mapping[str, tuple[str, ...]] = field(default_factory=_FIXED_FIELDS.copy)

    def at(self, key: str) -> Self:
        return replace(self, key=f"{self.key}.{key}" if self.key else key)

    def knowing(self, *variables: str) -> Self:
        return replace(self, variables=(*self.variables, *variables))

    def wrong(self, problem: str) -> UsageError:
        return UsageError(f"{self.key} {problem}")

    def check(self, tree: nodes.Template) -> tuple[frozenset[str], frozenset[str]]:
        """Return the variables and the secrets that it uses."""
        self._check_vocabulary(tree)
        names = list(tree.find_all(nodes.Name))
        own = {name.name for name in names if name.ctx != "load"}
        own |= {macro.name for macro in tree.find_all(nodes.Macro)}
        loaded = [name.name for name in names if name.ctx == "load"]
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
        paths = map(path_of, tree.find_all((nodes.Getattr, nodes.Getitem)))
        fields = [path for path in paths if path and len(path) == 2]
        for holder, name in fields:
            if holder not in own and name not in (known := self.fixed_fields.get(holder, (name,))):
                raise self.wrong(f"uses {holder}.{name}, but {holder} has only {', '.join(known)}.")
        secrets = [name for holder, name in fields if holder == "secret"]
        if len(secrets) != loaded.count("secret") or not all(
            re.fullmatch(r"[A-Za-z0-9_]+", name) for name in secrets
        ):
            raise self.wrong("must name each secret outright, as in secret.TOKEN.")
        return frozenset(loaded) & frozenset(self.variables), frozenset(secrets)

    def _check_vocabulary(self, tree: nodes.Template) -> None:
        sandbox = SANDBOXES[False]
        if tree.find(_OTHER_FILES):  # type: ignore[arg-type]
            raise self.wrong("cannot include, import or extend another template.")
        for used in tree.find_all((nodes.Filter, nodes.Test)):
            is_filter = isinstance(used, nodes.Filter)
            known = sandbox.public_filters if is_filter else sandbox.tests
            if used.name not in known:
                raise self.wrong(
                    f"uses the unknown {'filter' if is_filter else 'test'} {used.name}"
                    + suggestion(used.name, known)
                )
