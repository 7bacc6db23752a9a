"""The `key` of a file's rows: a column's name, or else JMESPath over the columns."""

import re
from contextlib import suppress
from typing import Any

from fanfold.connectors.files.columns import Columns, plain_name, spelling
from fanfold.connectors.json_path import JsonPath
from fanfold_contracts.engine.errors import UsageError

# A name in JMESPath that is neither in a literal nor a function's.
_FIELD = re.compile(r"""'[^']*'|`[^`]*`|"([^"]*)"|([A-Za-z_]\w*+)(?!\s*\()""")


class RowKey:
    """Finds the key in a row. `setting` is what errors call the place where `source` was set."""

    def __init__(self, source: str, setting: str = "key") -> None:
        self.source = source
        self._path: JsonPath | None = None
        # What is not JMESPath, such as `Customer No.`, can only be a name.
        with suppress(UsageError):
            self._path = JsonPath(source, setting)
        fields = [quoted or bare for quoted, bare in _FIELD.findall(source)] if self._path else []
        self._names = {plain_name(name) for name in (source, *fields) if name}

    def is_among(self, cells: list[str]) -> bool:
        return any(plain_name(cell) in self._names for cell in cells)

    def search(self, data: Any) -> Any:
        if not isinstance(data, dict):
            return None
        if (name := spelling(data, self.source)) is not None:
            return data[name]
        return self._path.search(Columns(data)) if self._path else None
