"""Reading the template files that a job file names."""

import math
from datetime import date, time
from pathlib import Path
from typing import Any

from fanfold.base.text import CONTROL
from fanfold_contracts.engine.errors import UsageError
from fanfold_contracts.engine.limits import JOB_FILE_BYTES, MIB, NESTING
from fanfold_jobs.assets import read_text


class TemplateFiles:
    """The files that a job names, which are read as its keys are, and stored with it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.contents: dict[str, str] = {}

    def take(self, value: Any, key: str, depth: int = 0) -> Any:
        """TOML as JSON data. Every `{ file = … }` in it is read on the way."""
        if depth > NESTING:
            raise UsageError(f"{key} is nested more than {NESTING} deep.")
        if is_file(value):
            self._read(value["file"], key)
        elif isinstance(value, dict):
            return {name: self.take(v, f"{key}.{name}", depth + 1) for name, v in value.items()}
        elif isinstance(value, list):
            return [self.take(v, f"{key}.{index}", depth + 1) for index, v in enumerate(value)]
        elif isinstance(value, date | time):
            return value.isoformat()
        elif isinstance(value, float) and not math.isfinite(value):
            raise UsageError(f"{key} must be a finite number.")
        return value

    def _read(self, name: str, key: str) -> None:
        if CONTROL.search(name):
            raise UsageError(f"{key} holds a control character; write / between folders, not \\.")
        if "{{" in name and not (self.folder / name).exists():
            return  # The files that it may stand for are found when the job is compiled.
        try:
            self.contents[name] = read_text(self.folder / name.replace("\\", "/"))
        except ValueError as problem:
            raise UsageError(f"{key} names the file {name!r}, which {problem}.") from None
        if not self.contents[name].strip():
            raise UsageError(f"{key} names the file {name!r}, which is empty.")
        if sum(map(len, self.contents.values())) > JOB_FILE_BYTES:
            raise UsageError(f"{key} takes the job's files past {JOB_FILE_BYTES // MIB} MiB.")


def is_file(given: object) -> bool:
    return isinstance(given, dict) and len(given) == 1 and isinstance(given.get("file"), str)
