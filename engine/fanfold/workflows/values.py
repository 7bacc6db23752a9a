"""Values on their way into the store and back, typed by the annotations of users' functions."""

import inspect
from collections.abc import Callable
from functools import cache, partial
from typing import Any, get_type_hints

from msgspec import DecodeError, EncodeError, json

from fanfold.outcomes import Failed

_result_decoders: dict[object, json.Decoder[Any]] = {}
_decoder: Callable[[Any], json.Decoder[Any]] = cache(json.Decoder)


def encode(value: object, what: str, most_bytes: int) -> bytes:
    try:
        encoded = json.encode(value)
    except (EncodeError, TypeError, ValueError, RecursionError) as problem:
        raise Failed(f"{what} cannot be recorded as JSON: {problem}") from None
    if len(encoded) > most_bytes:
        raise Failed(f"{what} is larger than {most_bytes:,} bytes.")
    return encoded


def decode(decoder: json.Decoder[Any], encoded: bytes, what: str) -> Any:
    try:
        return decoder.decode(encoded)
    except (DecodeError, RecursionError) as problem:
        raise Failed(f"{what} does not fit its type: {problem}") from None


def decoder_for(kind: Any) -> json.Decoder[Any]:
    return _decoder(Any if kind is object else kind)


def result_decoder(function: Callable[..., Any]) -> json.Decoder[Any]:
    while isinstance(function, partial):
        function = function.func
    function = inspect.unwrap(function)
    # By its code, since each call may bring a new closure or bound method.
    code = getattr(function, "__code__", None)
    if code not in _result_decoders:
        kind = get_type_hints(function).get("return", Any) if code else Any
        _result_decoders[code] = decoder_for(kind)
    return _result_decoders[code]


def parameter_types(function: Callable[..., Any]) -> list[Any]:
    hints = get_type_hints(function)
    return [hints.get(name, Any) for name in inspect.signature(function).parameters]
