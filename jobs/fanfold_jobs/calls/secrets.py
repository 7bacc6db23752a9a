"""Reading a job's secrets from the environment."""

import os
from collections.abc import Iterable
from pathlib import Path

from fanfold.outcomes import Unauthorized

_PREFIX = "FANFOLD_SECRET_"


def read_secret(name: str) -> str:
    """Read afresh each time, so that a rotated file takes effect at the next call.

    A missing secret would fail every other record too, so it counts as a refused login.
    """
    variable = _PREFIX + name.upper()
    if value := os.environ.get(variable, "").strip():
        return value
    if not (path := os.environ.get(f"{variable}_FILE")):
        raise Unauthorized(f"{variable} is not set, nor is {variable}_FILE")
    try:
        value = Path(path).read_text("utf-8-sig").strip()
    except (OSError, ValueError):
        raise Unauthorized(f"{variable}_FILE names no readable text file") from None
    if not value:
        raise Unauthorized(f"{variable}_FILE names an empty file")
    return value


def read_secrets(names: Iterable[str], *, stand_in: str | None = None) -> dict[str, str]:
    secrets = {}
    for name in names:
        try:
            secrets[name] = read_secret(name)
        except Unauthorized:
            if stand_in is None:
                raise
            secrets[name] = stand_in
    return secrets


def every_secret() -> dict[str, str]:
    """All of the process's secrets, for redacting the errors of a user's function."""
    names = [name.removeprefix(_PREFIX) for name in os.environ if name.startswith(_PREFIX)]
    found = read_secrets(sorted({name.removesuffix("_FILE") for name in names}), stand_in="")
    return {name: value for name, value in found.items() if value}
