"""A record's fields, found however the header of its file happens to spell them."""

import re
import unicodedata
from functools import lru_cache
from typing import Any

_GAPS = re.compile(r"[\s_-]+")
_MAX_NAME = 200


def plain_name(name: str) -> str:
    """The same for `First Name`, ` FIRST NAME ` and `first_name`."""
    return _plain_name(name) if len(name) <= _MAX_NAME else name


@lru_cache(maxsize=4096)
def _plain_name(name: str) -> str:
    return _GAPS.sub("_", unicodedata.normalize("NFC", name.strip().casefold()))


def spelling(record: dict[str, Any], name: object) -> str | None:
    """The record's own name for a field: this very one, or else the only one like it."""
    if not isinstance(name, str):
        return None
    if dict.__contains__(record, name):
        return name
    plain = plain_name(name)
    alike = [own for own in record if plain_name(own) == plain]
    return alike[0] if len(alike) == 1 else None


class Columns(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        if (own := spelling(self, name)) is None:
            raise KeyError(name)
        return self[own]

    def __contains__(self, name: object) -> bool:
        return spelling(self, name) is not None

    def get(self, name: str, default: Any = None, /) -> Any:
        return default if (own := spelling(self, name)) is None else self[own]
