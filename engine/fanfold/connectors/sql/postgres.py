"""A PostgreSQL connection that takes every parameter as text.

asyncpg wants each parameter in its column's Python type. A job's values are JSON, or text from a
file or a command line, so the server is left to read them, as it would a quoted literal.
"""

from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import Any

import asyncpg

from fanfold.templates.values import as_text


def _moment(text: str) -> str:
    try:
        return datetime.fromisoformat(text).isoformat()
    except ValueError:  # infinity, or a year before 1
        return text


_DECODERS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(("int2", "int4", "int8", "oid"), int),
    **dict.fromkeys(("float4", "float8", "numeric"), Decimal),
    **dict.fromkeys(("timestamp", "timestamptz"), _moment),
    **dict.fromkeys(("date", "time", "timetz", "interval", "uuid", "inet", "cidr"), str),
    "bool": lambda text: text == "t",
}


async def connect(url: str, timeout: float) -> "asyncpg.Connection[asyncpg.Record]":
    connection = await asyncpg.connect(
        "postgresql://" + url.partition("://")[2],
        timeout=timeout,
        server_settings={"DateStyle": "ISO"},
    )
    try:
        for name, decoder in _DECODERS.items():
            await connection.set_type_codec(
                name, schema="pg_catalog", encoder=str, decoder=decoder, format="text"
            )
    except BaseException:
        connection.terminate()
        raise
    return connection


def as_parameter(value: Any) -> object:
    if isinstance(value, list | tuple):
        return [as_parameter(each) for each in value]
    if value is None or isinstance(value, bytes):
        return value
    return as_text(value, "a parameter") if isinstance(value, bool | dict) else str(value)
