"""A JMESPath that a user wrote."""

import re
from collections.abc import Iterator
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions

from fanfold.base.suggestions import suggestion
from fanfold.outcomes import Failed
from fanfold_contracts.engine.errors import UsageError


class JsonPath:
    """A compiled path. `key` is the setting that holds it, by which its errors name it."""

    def __init__(self, source: str, key: str) -> None:
        self.source, self.key = source, key
        self._field = source if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", source) else None
        try:
            self._compiled = jmespath.compile(source)
        except (JMESPathError, RecursionError):
            raise UsageError(
                f"{key} is not valid JMESPath, which looks like data.items"
                ' and needs double quotes round a name such as "customer-id".'
            ) from None
        known = Functions.FUNCTION_TABLE
        for name in _functions_in(self._compiled.parsed):
            if name not in known:
                raise UsageError(f"{key} uses the unknown function {name}{suggestion(name, known)}")

    def search(self, data: Any) -> Any:
        if self._field:
            return data.get(self._field) if isinstance(data, dict) else None
        try:
            return self._compiled.search(data)
        except (ValueError, TypeError, ArithmeticError, RecursionError):
            # JMESPath's own message quotes the data.
            raise Failed(f"{self.key} ({self.source}) does not fit the data") from None


def _functions_in(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if node["type"] == "function_expression":
            yield node["value"]
        for child in node["children"]:
            yield from _functions_in(child)
