"""JSON that is parsed once for all who read it. Templates cannot change a value."""

from functools import lru_cache
from typing import Any

from fanfold.base import exact_json


@lru_cache(maxsize=32)
def shared_value(encoded: bytes) -> Any:
    """An order's records share its data, and a lookup's reply is checked just before its use."""
    return exact_json.loads(encoded)
