"""JSON that is parsed once for all who read it. Templates cannot change a value."""

from functools import lru_cache
from typing import Any

from fanfold.base import exact_json
from fanfold_contracts.engine.limits import KIB

_LARGE_BYTES = 128 * KIB
_small = lru_cache(maxsize=32)(exact_json.loads)
# Few large values are kept, since they stay in memory after the records that needed them.
_large = lru_cache(maxsize=3)(exact_json.loads)


def shared_value(encoded: bytes) -> Any:
    """An order's records share its data, and a lookup's reply is checked just before its use."""
    return (_large if len(encoded) > _LARGE_BYTES else _small)(encoded)
