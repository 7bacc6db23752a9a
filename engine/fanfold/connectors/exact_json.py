"""JSON whose numbers come out as they went in."""

from typing import Any, Self

import msgspec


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


def nested_past(limit: int, value: Any, encoded: bytes) -> bool:
    if encoded.count(b"[") + encoded.count(b"{") <= limit:
        return False
    level = [value]
    for _ in range(limit):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
    return bool(level)
