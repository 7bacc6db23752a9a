"""One table of a job file, read key by key into checked values."""

import re
from collections.abc import Collection
from datetime import timedelta
from typing import Any, TypeVar

from fanfold.base.suggestions import suggestion
from fanfold_contracts.engine.durations import parse_duration
from fanfold_contracts.engine.errors import UsageError

T = TypeVar("T")


class Table:
    def __init__(self, name: str, values: dict[str, Any]) -> None:
        self.name, self.values = name, values

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def path(self, key: str) -> str:
        shown = key if key.isprintable() and key else repr(key)
        return f"{self.name}.{shown}" if self.name else shown

    def wrong(self, key: str, problem: str) -> UsageError:
        return UsageError(f"{self.path(key)} {problem}")

    def allow(self, known: Collection[str]) -> None:
        for key in self.values:
            if key not in known:
                ending = suggestion(key, known)
                listed = f"; the keys here are {', '.join(known)}." if ending == "." else ending
                raise self.wrong(key, f"is not a known key{listed}")

    def typed(self, key: str, kind: type[T], wanted: str) -> T | None:
        value = self.values.get(key)
        if value is not None and type(value) is not kind:
            raise self.wrong(key, f"must be {wanted}.")
        return value

    def text(self, key: str) -> str | None:
        value = self.typed(key, str, "text in quotes")
        if value is not None and not value.strip():
            raise self.wrong(key, "must not be empty.")
        return value

    def required_text(self, key: str) -> str:
        if (value := self.text(key)) is None:
            raise self.wrong(key, "is missing.")
        return value

    def required_name(self, key: str) -> str:
        name = self.required_text(key)
        if not re.fullmatch(r"\w[\w .-]{0,99}(?<! )", name):
            raise self.wrong(key, "must be up to 100 letters, digits, spaces, '.', '_' or '-'.")
        return name

    def number(self, key: str, least: int, most: int) -> int | None:
        wanted = f"a whole number from {least} to {most:,}"
        value = self.typed(key, int, wanted)
        if value is not None and not least <= value <= most:
            raise self.wrong(key, f"must be {wanted}.")
        return value

    def duration(self, key: str) -> timedelta | None:
        text = self.typed(key, str, 'a duration in quotes, such as "30s"')
        try:
            duration = None if text is None else parse_duration(text)
        except ValueError as problem:
            raise UsageError(f"{self.path(key)}: {problem}.") from None
        if duration is not None and duration < timedelta(milliseconds=1):
            raise self.wrong(key, "must be at least 1ms.")
        return duration

    def choice(self, key: str, known: Collection[str]) -> str | None:
        if (value := self.text(key)) is not None:
            self._check_among(key, value, known)
        return value

    def texts(self, key: str, known: Collection[str] | None = None) -> tuple[str, ...] | None:
        """A list, without its repeats."""
        wanted = "a list of names in quotes"
        if (values := self.typed(key, list, wanted)) is None:
            return None
        for value in values:
            if not (isinstance(value, str) and value.strip()):
                raise self.wrong(key, f"must be {wanted}.")
            if known is not None:
                self._check_among(key, value, known)
        return tuple(dict.fromkeys(values))

    def _check_among(self, key: str, value: str, known: Collection[str]) -> None:
        if value not in known:
            listed = ", ".join(f'"{each}"' for each in known)
            raise self.wrong(key, f"takes {listed}, not {value!r}{suggestion(value, known)}")

    def table(self, key: str) -> "Table":
        """An absent table reads as an empty one."""
        return Table(self.path(key), self.typed(key, dict, "a table") or {})


def stated(**values: Any) -> dict[str, Any]:
    """Those that the file gives, so that the defaults live in the contract alone."""
    return {name: value for name, value in values.items() if value is not None}
