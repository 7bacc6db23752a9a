"""The files that are stored with a job: templates, and the images, styles and fonts they use."""

import glob
import posixpath
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TypeVar

import webencodings

from fanfold_contracts.engine.limits import JOB_FILE_BYTES, JOB_RESOURCE_BYTES, MIB

Content = TypeVar("Content", str, bytes)

_TEMPLATE_SYNTAX = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.S)


class Assets:
    """A job's files, by their paths from its folder.

    While a job file is read it has a `folder`, and takes in each file that it is asked for. A
    pattern is a path in which `*` stands for a value. Its methods raise ValueError, with a message
    that can follow a key.
    """

    def __init__(
        self,
        templates: Mapping[str, str] | None = None,
        resources: Mapping[str, bytes] | None = None,
        folder: Path | None = None,
    ) -> None:
        self.templates, self.resources = dict(templates or {}), dict(resources or {})
        self._folder = folder

    def templates_like(self, pattern: str) -> list[str]:
        return self._like(pattern, self.templates, read_text, JOB_FILE_BYTES)

    def resources_like(self, pattern: str) -> list[str]:
        return self._like(pattern, self.resources, _read_resource, JOB_RESOURCE_BYTES)

    def _like(
        self, pattern: str, stored: dict[str, Content], read: Callable[[Path], Content], limit: int
    ) -> list[str]:
        # Otherwise a value alone could stand for any file in the folder, such as a key.
        if "*" in pattern and not re.search(r"\.\w+\Z", pattern):
            return []
        parts = pattern.split("*")
        if self._folder:
            escaped = "*".join(map(glob.escape, parts))
            # Path.glob would refuse an absolute pattern.
            for name in sorted(glob.iglob(escaped, root_dir=self._folder)):  # noqa: PTH207
                if name not in stored and (self._folder / name).is_file():
                    try:
                        stored[name] = read(self._folder / name)
                    except ValueError as problem:
                        raise ValueError(f"names the file {name!r}, which {problem}.") from None
                    if sum(map(len, stored.values())) > limit:
                        raise ValueError(
                            f"takes the job's files past {limit // MIB} MiB, with {pattern!r}."
                        )
        return list(filter(re.compile("[^/]*".join(map(re.escape, parts))).fullmatch, stored))


def with_wildcards(template: str) -> str:
    return re.sub(r"\*{2,}", "*", _TEMPLATE_SYNTAX.sub("*", template))


def path_within(folder: str, name: str) -> str | None:
    """The path from the job's folder of a name in one of its files. None if it leads outside."""
    path = posixpath.normpath(posixpath.join(folder, name.replace("\\", "/")))
    return None if path.startswith(("/", "../")) or "\0" in path else path


def closest(name: str, names: Collection[str]) -> str | None:
    """That name, or else the only one like it, since a value may spell `de-CH` as `DE_ch `."""
    if name in names:
        return name
    alike = [each for each in names if _plain(each) == _plain(name)]
    return alike[0] if len(alike) == 1 else None


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name.casefold())


def read_text(path: Path) -> str:
    """Raise ValueError, with a message that can follow the file's name."""
    saved = _read_bytes(path, JOB_FILE_BYTES)
    try:
        text, _ = webencodings.decode(saved, "utf-8", errors="strict")
    except UnicodeDecodeError as error:
        line = len((error.object[: error.start] + b".").splitlines())
        raise ValueError(f"must be saved as UTF-8, which line {line} is not") from None
    if "\0" in text:
        raise ValueError("must be saved as UTF-8, but holds NUL, as UTF-16 does")
    return re.sub(r"\r\n?", "\n", text)


def _read_resource(path: Path) -> bytes:
    is_text = path.suffix.lower() == ".css"
    return read_text(path).encode() if is_text else _read_bytes(path, JOB_RESOURCE_BYTES)


def _read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            saved = file.read(limit + 1)
    except FileNotFoundError:
        raise ValueError("does not exist") from None
    except OSError as error:
        raise ValueError(f"cannot be read ({str(error.strerror).lower()})") from None
    except ValueError:
        raise ValueError("is no valid file name") from None
    if len(saved) > limit:
        raise ValueError(f"is over {limit // MIB} MiB")
    return saved
