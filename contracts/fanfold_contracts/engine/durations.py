"""Durations as people type them: `500ms`, `30s`, `1h30m`, `2 days`."""

import re
from datetime import timedelta

MAX_DURATION = timedelta(days=36500)

_SPELLINGS = {
    0.001: "ms millisecond milliseconds",
    1: "s sec secs second seconds",
    60: "m min mins minute minutes",
    3600: "h hr hrs hour hours",
    86400: "d day days",
    604800: "w week weeks",
}
_SECONDS = {unit: seconds for seconds, units in _SPELLINGS.items() for unit in units.split()}
_PART = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,9})?) *([a-z]+) *")


def parse_duration(text: str) -> timedelta:
    """Raise ValueError, with a message that can follow a setting's name, if it is no duration."""
    spelled = text.strip().lower()
    parts = _PART.findall(spelled)
    if not parts or _PART.sub("", spelled) or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError(f"{text!r} is not a duration such as 500ms, 30s, 5m, 2h or 7d")
    seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in parts)
    if not 0 < seconds <= MAX_DURATION.total_seconds():
        raise ValueError(f"{text!r} must be more than zero and at most 100 years")
    return timedelta(seconds=seconds)
