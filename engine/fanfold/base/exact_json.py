"""JSON whose numbers come out as they went in."""

from collections.abc import Callable
from typing import Any, Self

import msgspec

from fanfold_contracts.engine.limits import NESTING


class Written(float):
    """A number, such as 12.50, that a plain float would print differently."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __repr__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.text,)


def decimal(text: str) -> float:
    number = float(text)
    # Python and msgspec spell exponents differently, so no exponent is left to either.
    return number if repr(number) == text and "e" not in text else Written(text)


def _encode_other(value: object) -> msgspec.Raw:
    if isinstance(value, Written):
        return msgspec.Raw(value.text.encode())
    raise TypeError(f"{type(value).__name__} is not JSON")


_DECODER = msgspec.json.Decoder(float_hook=decimal)
_ENCODER = msgspec.json.Encoder(enc_hook=_encode_other)


def loads(data: bytes | str | msgspec.Raw) -> Any:
    return _DECODER.decode(data)


def dumps(value: Any) -> bytes:
    return _ENCODER.encode(value)


class TooDeep(Exception):
    """JSON is nested too deeply. The message can follow "is" or "are"."""

    def __init__(self) -> None:
        super().__init__(f"nested more than {NESTING} deep")


def shallow_loads(encoded: bytes, decode: Callable[[bytes], Any] = loads) -> Any:
    try:
        value = decode(encoded)
    except RecursionError:
        raise TooDeep from None
    _check_depth(value, encoded)
    return value


def shallow_dumps(value: Any) -> bytes:
    """For plain dicts and lists: the depth of anything else goes unseen."""
    try:
        encoded = dumps(value)
    except RecursionError:
        raise TooDeep from None
    _check_depth(value, encoded)
    return encoded


def _check_depth(value: Any, encoded: bytes) -> None:
    if encoded.count(b"[") + encoded.count(b"{") <= NESTING:
        return
    level = [value]
    for _ in range(NESTING):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
    if level:
        raise TooDeep
