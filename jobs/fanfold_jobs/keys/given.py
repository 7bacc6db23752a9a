"""A value as a job file gives it."""

from dataclasses import dataclass
from typing import Any

from fanfold_contracts.engine.errors import UsageError
from fanfold_jobs.keys.template_files import TemplateFiles


@dataclass(frozen=True)
class Given:
    """A value from the parsed TOML, and the dotted path by which an error names it."""

    path: str
    value: Any
    """None if the file leaves the key out, as TOML itself has no null."""
    files: TemplateFiles

    def __contains__(self, key: str) -> bool:
        return key in self.value

    def __getitem__(self, key: str) -> "Given":
        return self.child(key, self.value.get(key))

    def child(self, key: str, value: Any) -> "Given":
        shown = key if key.isprintable() and key else repr(key)
        return Given(f"{self.path}.{shown}" if self.path else shown, value, self.files)

    def wrong(self, problem: str) -> UsageError:
        return UsageError(f"{self.path} {problem}")
