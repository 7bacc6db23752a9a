"""Reading messages whose properties pamqp cannot decode.

A correlation id of raw bytes, or a timestamp in microseconds, would end the connection on every
incoming, take its neighbours to the delivery limit, and then block the dead-letter queue too.
"""

from collections.abc import Callable
from typing import Any

from pamqp import decode

_Decoder = Callable[[bytes], tuple[int, Any]]


def tolerate() -> None:
    """This changes only what would otherwise raise."""
    decode.METHODS["shortstr"] = lambda data: (
        data[0] + 1,
        data[1 : data[0] + 1].decode(errors="surrogateescape"),
    )
    decode.METHODS["timestamp"] = _or_else(decode.timestamp, lambda _: (8, None))
    decode.METHODS["table"] = _or_else(
        decode.field_table, lambda data: (4 + int.from_bytes(data[:4]), {})
    )


def _or_else(read: _Decoder, skip: _Decoder) -> _Decoder:
    def tolerant(data: bytes) -> tuple[int, Any]:
        try:
            return read(data)
        except (ValueError, OverflowError, OSError, RecursionError):
            return skip(data)

    return tolerant
