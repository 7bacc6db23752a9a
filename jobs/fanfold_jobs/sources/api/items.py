"""The `items` path of an API source, which may filter the list that a reply holds."""

import re
from typing import Any

import jmespath

from fanfold.connectors.json_path import JsonPath

# A path to a list and one projection of it, as in `data[?active].customer`.
_PROJECTION = re.compile(
    r'((?:(?:\w++|"[^"]*")(?:\[\d+\])?\.?)*?)(?:\s*\|\s*)?\[[?*\]](?:(?!\[\])[^|]|\|\|)*'
)
_FILTER_OR_SLICE = re.compile(r"\[\s*(\?|-?\d*\s*:)")


def unfiltered(path: JsonPath, data: Any, found: list[Any]) -> list[Any] | None:
    """The list in the data from which the path made `found`, or None if that is unclear."""
    if projection := _PROJECTION.fullmatch(path.source):
        whole = jmespath.search(projection[1].rstrip(".") or "@", data)
        if isinstance(whole, list) and not any(isinstance(it, list) for it in whole):
            return whole
    return None if _FILTER_OR_SLICE.search(path.source) else found
