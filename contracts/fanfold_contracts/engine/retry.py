"""How often, and how soon, a call is tried again."""

from datetime import timedelta

from msgspec import Struct


class Retry(Struct, frozen=True, kw_only=True):
    """Up to `attempts` tries. The wait between them starts at `first` and doubles up to `max`."""

    attempts: int = 8
    first: timedelta = timedelta(seconds=1)
    max: timedelta = timedelta(minutes=10)


def wait_after(retry: Retry, attempts: int) -> float:
    """Seconds to wait once this many attempts have failed."""
    doubled: float = retry.first.total_seconds() * 2 ** min(attempts - 1, 60)
    return min(doubled, retry.max.total_seconds())
