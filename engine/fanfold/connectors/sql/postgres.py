"""A PostgreSQL connection that takes every parameter as text.

asyncpg wants each parameter in its column's Python type. Values often come from JSON, a file or a
command line, so the server is left to read them, as it would a quoted literal.
"""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from typing import Any

from msgspec import Raw
from sqlalchemy import event
from sqlalchemy.exc import DisconnectionError
from sqlalchemy.ext.asyncio import AsyncEngine

from fanfold.base.text import scalar_text
from fanfold_store.db.connecting import Connection, ServerAddress, engine_for
from fanfold_store.db.failures import FAILURES


def _moment(text: str, *, in_utc: bool = False) -> str:
    try:
        moment = datetime.fromisoformat(text)
        return (moment.astimezone(UTC) if in_utc else moment).isoformat()
    except (ValueError, OverflowError):  # infinity, or a year before 1
        return text


_DECODERS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(("int2", "int4", "int8", "oid"), int),
    **dict.fromkeys(("float4", "float8", "numeric"), Decimal),
    "timestamp": _moment,
    **dict.fromkeys(("date", "time", "timetz", "interval", "uuid", "inet", "cidr"), str),
    # Left to asyncpg, a ROW(…) would hand its binary parts to these decoders of text.
    **dict.fromkeys(("record", "bit", "varbit"), str),
    "bool": lambda text: text == "t",
}


def engine_of(address: ServerAddress, connections: int, *, in_utc: bool) -> AsyncEngine:
    """No statement is prepared under a name, so that any pooler works. A query runs only once."""
    engine = engine_for(
        partial(_connect, address, _DECODERS | {"timestamptz": partial(_moment, in_utc=in_utc)}),
        prepares=False,
        pool_size=connections,
        json_deserializer=Raw,
        execution_options={"postgresql_readonly": True},
    )

    @event.listens_for(engine.sync_engine, "checkout")
    def replace_if_dead(adapter: Any, *_: object) -> None:
        """SQLAlchemy's own ping has no timeout, so a silent host would hide the others."""
        try:
            adapter.run_async(lambda it: it.execute("SELECT", timeout=address.seconds))
        except FAILURES:
            adapter.driver_connection.terminate()
            raise DisconnectionError from None

    return engine


async def _connect(
    address: ServerAddress, decoders: Mapping[str, Callable[[str], object]]
) -> Connection:
    connection = await address.connect(prepares=False, server_settings={"DateStyle": "ISO"})
    try:
        for name, decoder in decoders.items():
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
    return scalar_text(value, "a parameter") if isinstance(value, bool | dict) else str(value)
