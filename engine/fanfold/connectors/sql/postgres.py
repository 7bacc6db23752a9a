"""A PostgreSQL connection that takes every parameter as text.

asyncpg wants each parameter in its column's Python type. A job's values are JSON, or text from a
file or a command line, so the server is left to read them, as it would a quoted literal.
"""

import ssl
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import Any
from urllib.parse import urlsplit

import asyncpg

from fanfold.outcomes import Failed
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
    # Left to asyncpg, a ROW(…) would hand its binary parts to these decoders of text.
    **dict.fromkeys(("record", "bit", "varbit"), str),
    "bool": lambda text: text == "t",
}


async def connect(url: str, timeout: float) -> "asyncpg.Connection[asyncpg.Record]":
    url = "postgresql://" + url.partition("://")[2]
    try:
        # asyncpg would look up what follows the first @ as a host, and that is half a password.
        if urlsplit(url).netloc.count("@") > 1:
            raise ValueError
        connection = await asyncpg.connect(
            url, timeout=timeout, server_settings={"DateStyle": "ISO"}
        )
    except asyncpg.ClientConfigurationError as problem:
        raise Failed(f"the database's URL is not valid: {problem}") from None
    except ssl.SSLCertVerificationError:
        raise Failed("the database's certificate is not trusted") from None
    except ValueError:
        raise Failed(
            "the database's URL is not valid; in a password, write @ as %40, / as %2F,"
            " ? as %3F and # as %23"
        ) from None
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
