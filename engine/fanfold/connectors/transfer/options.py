"""What a transfer must meet, whatever its protocol."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from multidict import CIMultiDictProxy

from fanfold.outcomes import Failed
from fanfold_contracts.engine.limits import MIB

DEADLINE = timedelta(hours=2)
FILE_BYTES = 32 * 1024 * MIB


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class TransferOptions:
    host: str
    """What a reason calls the server."""
    timeout: float
    """The longest silence, in seconds."""
    max_age: timedelta | None
    host_key: str | None
    private_key: str | None
    deadline: timedelta = DEADLINE
    max_bytes: int = FILE_BYTES
    check_headers: Callable[[CIMultiDictProxy[str]], None] | None = None
    """Over HTTP, may refuse the file by its reply's headers before any of it is read."""


def check_age(modified: datetime | None, max_age: timedelta | None) -> None:
    if max_age is None:
        return
    if modified is None:
        raise Failed("the server gives no time for the file, so max_age cannot be checked")
    if datetime.now(UTC) - modified > max_age:
        raise Failed(
            f"the file was last changed at {modified.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC, "
            f"longer ago than max_age ({format_duration(max_age)})"
        )


def format_duration(duration: timedelta) -> str:
    seconds = duration.total_seconds()
    for unit, length in (("h", 3600), ("m", 60)):
        if seconds % length == 0:
            return f"{seconds / length:g}{unit}"
    return f"{seconds:g}s"
