"""Which HTTP refusals pass by themselves, and how long the server asks a client to stay away."""

import re
from datetime import UTC, datetime, timedelta

from fanfold.connectors.http.exchange import Reply, moment_of
from fanfold.outcomes import SlowDown, TryAgain

_NO_EFFECT_STATUSES = (408, 421, 425, 429, 503)
_SOONEST, _LATEST = 0.1, 3600.0
_PREFIXES = ("RateLimit-", "X-RateLimit-", "X-Rate-Limit-")
# No wait lasts thirty years, so a larger number is a moment in Unix seconds or milliseconds.
_UNIX_SECONDS, _UNIX_MILLISECONDS = 1e9, 1e12
# A `Date` header is in whole seconds, so only a larger difference shows that the clocks disagree.
_CLOCK_TOLERANCE_SECONDS = 2


def is_temporary_refusal(reply: Reply) -> bool:
    """The server did not take the request, and may take it later."""
    return reply.status in _NO_EFFECT_STATUSES or _is_throttled(reply)


def try_again(reply: Reply, reason: str, otherwise: type[TryAgain] = TryAgain) -> TryAgain:
    kind = SlowDown if _is_throttled(reply) else otherwise
    return kind(reason, after=_wait_asked(reply))


def _is_throttled(reply: Reply) -> bool:
    return reply.status == 429 or (reply.status in (403, 503) and bool(_wait_asked(reply)))


def _wait_asked(reply: Reply) -> timedelta | None:
    seconds = _seconds_until(reply.headers.get("Retry-After", ""), reply)
    if seconds is None:
        waits = (_seconds_until(reset, reply) for reset in _resets_of_spent_limits(reply))
        seconds = max((each for each in waits if each is not None), default=None)
    return None if seconds is None else timedelta(seconds=min(max(seconds, _SOONEST), _LATEST))


def _resets_of_spent_limits(reply: Reply) -> list[str]:
    """Servers state their limits on every reply, so one with calls left is not the cause."""
    headers = reply.headers
    limits = [(headers.get(f"{it}Remaining"), headers.get(f"{it}Reset", "")) for it in _PREFIXES]
    # The standard's drafts write `remaining=0, reset=9`, or a list of `"name";r=0;t=9`.
    for limit in re.split(r',(?=\s*(?:"|[\w-]+;))', ",".join(headers.getall("RateLimit", ()))):
        said = dict(re.findall(r"\b(r|t|remaining|reset)=([0-9]+)", limit))
        limits.append((said.get("r", said.get("remaining")), said.get("t", said.get("reset", ""))))
    spent = ("0", None) if reply.status == 429 else ("0",)
    return [reset for remaining, reset in limits if remaining in spent]


def _seconds_until(given: str, reply: Reply) -> float | None:
    given = given.strip()
    if given.replace(".", "", 1).isdecimal():
        if (number := float(given)) < _UNIX_SECONDS:
            return number
        at = number / 1000 if number >= _UNIX_MILLISECONDS else number
    elif moment := moment_of(given) or _iso_moment(given):
        at = moment.timestamp()
    else:
        return None
    now = datetime.now(UTC)
    servers_now = moment_of(reply.headers.get("Date", "")) or now
    if abs((servers_now - now).total_seconds()) > _CLOCK_TOLERANCE_SECONDS:
        now = servers_now
    return at - now.timestamp()


def _iso_moment(text: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC)
