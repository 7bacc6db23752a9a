"""Values on their way into the store and back, typed by the annotations of users' functions."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine
from functools import cache, lru_cache, partial
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any, get_args, get_origin, get_type_hints

from msgspec import DecodeError, EncodeError, json

from fanfold.base.exact_json import TooDeep, shallow_loads
from fanfold.base.introspection import annotations_of, signature_of
from fanfold.outcomes import Failed
from fanfold_contracts.engine.conversations import NAME_WORDS, is_name
from fanfold_contracts.engine.errors import UsageError
from fanfold_contracts.engine.limits import MESSAGE_BYTES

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
    except (DecodeError, ValueError, RecursionError) as problem:
        raise Failed(f"{what} does not fit its type: {problem}") from None


def from_outside(encoded: bytes, what: str) -> bytes:
    """JSON that can be read wherever it is embedded. Raises `UsageError` for anything else."""
    if len(encoded) > MESSAGE_BYTES:
        raise UsageError(f"{what} is larger than {MESSAGE_BYTES:,} bytes.")
    try:
        shallow_loads(encoded, json.decode)
    except TooDeep as depth:
        raise UsageError(f"{what} is {depth}.") from None
    except (DecodeError, ValueError) as problem:
        raise UsageError(f"{what} is not JSON: {problem}.") from None
    return encoded


def checked_name(name: str, what: str) -> str:
    if not is_name(name):
        raise Failed(f"{what} needs {NAME_WORDS}, not {name!r:.100}.")
    return name


def decoder_for(kind: Any) -> json.Decoder[Any]:
    return _decoder(Any if kind is object else kind)


def result_decoder(function: Callable[..., Any]) -> json.Decoder[Any]:
    if type(function) is MethodType:
        return _method_decoder(function.__func__)
    return _result_decoder(function)


def _result_decoder(function: Callable[..., Any]) -> json.Decoder[Any]:
    while isinstance(function, partial):
        function = function.func
    function = inspect.unwrap(function)
    # By the real type, since a mock claims the class and the code of a function.
    if callable(function) and type(function) not in (FunctionType, MethodType):
        function = inspect.unwrap(type(function).__call__)
    if not hasattr(function, "__code__"):
        return decoder_for(Any)
    # By its code, since each call may bring a new closure or bound method.
    key = function.__code__, annotations_of(function).get("return")
    if key not in _result_decoders:
        kind = annotation(function, "return")
        if get_origin(kind) in (Awaitable, Coroutine):
            kind = get_args(kind)[-1]
        _result_decoders[key] = decoder_for(kind)
    return _result_decoders[key]


_method_decoder = lru_cache(maxsize=1024)(_result_decoder)


def parameter_types(function: Callable[..., Any]) -> list[Any]:
    """Of all but the first, which is Fanfold's own and is not decoded."""
    return [annotation(function, name) for name in [*signature_of(function).parameters][1:]]


def annotation(function: Callable[..., Any], name: str) -> Any:
    """Only this one is resolved: the others may name what is imported for a type checker alone."""
    function = inspect.unwrap(function)
    only = SimpleNamespace(
        __annotations__={name: annotations_of(function).get(name, Any)},
        __type_params__=getattr(function, "__type_params__", ()),
    )
    return get_type_hints(only, getattr(function, "__globals__", {}))[name]
