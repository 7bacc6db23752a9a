"""Parsing a page so that a value which JSON forbids spoils only the row that holds it."""

import json
import re
from typing import Any

from fanfold.base.exact_json import decimal
from fanfold_contracts.engine.limits import NESTING

# Python and msgspec both refuse longer integers.
_MAX_DIGITS = 4000
_BRACKET_OR_TEXT = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[][{}]', re.S)


class Unusable:
    """Stands for NaN, Infinity or an endless integer, and cannot be encoded."""


def loads(body: bytes) -> Any:
    """Raise ValueError if it is no JSON. Bytes that are not UTF-8 become lone surrogates."""
    text = body.decode("utf-8-sig", "surrogateescape")
    try:
        return _DECODER.decode(text)
    except RecursionError:
        return _DECODER.decode(_pruned(text, 3 * NESTING))


def integer(text: str) -> int | Unusable:
    return int(text) if len(text) <= _MAX_DIGITS else Unusable()


_DECODER = json.JSONDecoder(
    parse_float=decimal, parse_int=integer, parse_constant=lambda _: Unusable(), strict=False
)


def _pruned(text: str, deepest: int) -> str:
    """With null for all that lies deeper. Such a row is still deep enough to be refused."""
    kept, start, depth = [], 0, 0
    for token in _BRACKET_OR_TEXT.finditer(text):
        if token[0] in "[{":
            depth += 1
            if depth == deepest:
                kept.append(text[start : token.start()] + "null")
        elif token[0] in "]}":
            if depth == deepest:
                start = token.end()
            depth -= 1
    if depth:
        raise ValueError("unbalanced brackets")
    return "".join(kept) + text[start:]
