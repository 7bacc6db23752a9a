"""A JMESPath from a job file."""

import re
from collections.abc import Iterator
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions

from fanfold.base.suggestions import suggestion
from fanfold.outcomes import Failed
from fanfold_jobs.templates.scope import Scope

# A path to a list and one projection of it, as in `data[?active].customer`.
_PROJECTION = re.compile(
    r'((?:(?:\w++|"[^"]*")(?:\[\d+\])?\.?)*?)(?:\s*\|\s*)?\[[?*\]](?:(?!\[\])[^|]|\|\|)*'
)
_FILTER_OR_SLICE = re.compile(r"\[\s*(\?|-?\d*\s*:)")


class JsonPath:
    def __init__(self, source: str, scope: Scope) -> None:
        self.source, self.key = source, scope.key
        self._field = source if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", source) else None
        try:
            self._compiled = jmespath.compile(source)
        except (JMESPathError, RecursionError):
            raise scope.wrong(
                "is not valid JMESPath, which looks like data.items"
                ' and needs double quotes round a name such as "customer-id".'
            ) from None
        known = Functions.FUNCTION_TABLE
        for name in _functions_in(self._compiled.parsed):
            if name not in known:
                raise scope.wrong(f"uses the unknown function {name}{suggestion(name, known)}")

    def search(self, data: Any) -> Any:
        if self._field:
            return data.get(self._field) if isinstance(data, dict) else None
        try:
            return self._compiled.search(data)
        except (ValueError, TypeError, ArithmeticError, RecursionError):
            # JMESPath's own message quotes the data.
            raise Failed(f"{self.key} ({self.source}) does not fit the data") from None

    def unfiltered(self, data: Any, found: list[Any]) -> list[Any] | None:
        """The list in the data from which this path made `found`, or None if that is unclear."""
        if projection := _PROJECTION.fullmatch(self.source):
            whole = jmespath.search(projection[1].rstrip(".") or "@", data)
            if isinstance(whole, list) and not any(isinstance(it, list) for it in whole):
                return whole
        return None if _FILTER_OR_SLICE.search(self.source) else found


def _functions_in(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if node["type"] == "function_expression":
            yield node["value"]
        for child in node["children"]:
            yield from _functions_in(child)
