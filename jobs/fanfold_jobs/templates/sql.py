"""A job's query, in which each `{{ expression }}` is a bound parameter and never SQL."""

import re

from fanfold_jobs.templates.expressions import Expression
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.scope import Scope

_VALUE = r"\{\{(?:(?!\}\}).)*\}\}"
_TOKEN = re.compile(
    rf"""
      (?:\b(?P<type>(?i:date|time|timestamp|timestamptz|interval))\s*)?
      '(?=\{{\{{\s*[A-Za-z(])(?P<quoted>{_VALUE})'(?!')
    | (?P<value>{_VALUE})
    | (?P<comment>--[^\n]*|/\*.*?\*/)
    | (?P<literal>\b[eE]'(?:[^'\\]|\\.|'')*'|'(?:[^']|'')*'|"[^"]*"|(?P<tag>\$\w*\$).*?(?P=tag))
    | (?P<block>\{{%)
    | :
    """,
    re.S | re.X,
)


class BoundQuery:
    """The SQL with `:name` in the place of each value, and the expressions for those names."""

    def __init__(self, source: str, scope: Scope) -> None:
        self._values: dict[str, Expression] = {}
        self._scope = scope
        self.sql = _TOKEN.sub(self._rewritten, source).strip().removesuffix(";")

    def parameters(self, variables: Variables) -> dict[str, object]:
        return {name: value.evaluate(variables) for name, value in self._values.items()}

    def _rewritten(self, token: re.Match[str]) -> str:
        if source := token["quoted"] or token["value"]:
            self._values[name := f"p{len(self._values)}"] = Expression(source, self._scope)
            # `DATE '…'` takes only a literal.
            return f" CAST(:{name} AS {token['type']}) " if token["type"] else f" :{name} "
        if token["block"]:
            raise self._scope.wrong("takes {{ values }}, but no {% statements %}.")
        # An array's literal, such as '{{1,2},{3,4}}', names no variable.
        names = "|".join(self._scope.variables)
        if token["literal"] and re.search(rf"\{{\{{[^}}]*\b({names})\b", token[0]):
            raise self._scope.wrong(
                "has a {{ value }} inside longer quoted text, where it cannot be a parameter;"
                " join the parts instead, as in '%' || {{ params.name }}."
            )
        # SQLAlchemy would take :name for a parameter, even in quotes.
        return " " if token["comment"] else token[0].replace(":", r"\:")
