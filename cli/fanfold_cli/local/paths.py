"""Where the private servers' programs and data lie."""

import os
import re
import stat
from pathlib import Path

from fanfold_contracts.engine.errors import FanfoldError, UsageError

# RabbitMQ's scripts split at spaces, and a longer path does not fit into the binaries.
_INSTALLABLE = re.compile(r"[\w/.@+-]{1,150}", re.ASCII)


def home() -> Path:
    """The data of the private servers."""
    if named := os.environ.get("FANFOLD_HOME"):
        return Path(named).expanduser().absolute()
    return _xdg("XDG_DATA_HOME", ".local/share") / "fanfold"


def cache() -> Path:
    """The installed programs, which every home of this user shares."""
    if named := os.environ.get("FANFOLD_CACHE"):
        folder = Path(named).expanduser().resolve()
        if not _INSTALLABLE.fullmatch(str(folder)):
            raise UsageError(
                "FANFOLD_CACHE must be a path of up to 150 letters, digits and '/._-', no spaces."
            )
        return folder
    if os.geteuid() == 0:
        # PostgreSQL then runs as `nobody`, who cannot enter root's home.
        return Path("/var/cache/fanfold")
    folder = (_xdg("XDG_CACHE_HOME", ".cache") / "fanfold").resolve()
    if _INSTALLABLE.fullmatch(str(folder)):
        return folder
    return _claim(Path(f"/var/tmp/fanfold-{os.geteuid()}"))


def make_folder(folder: Path, mode: int) -> None:
    """Create what is missing of a path, with this mode whatever the umask is."""
    for step in reversed([folder, *folder.parents]):
        if not step.is_dir():
            step.mkdir(mode, exist_ok=True)
            step.chmod(mode)


def write_file(path: Path, text: str, mode: int = 0o600) -> None:
    """Replace a file whole, without a moment at which others could read more than `mode` allows."""
    draft = path.with_name(f"{path.name}.new")
    with open(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.chmod(mode)
    draft.replace(path)


def _xdg(variable: str, default: str) -> Path:
    named = Path(os.environ.get(variable, ""))
    return named if named.is_absolute() else Path.home() / default


def _claim(folder: Path) -> Path:
    # Anyone could have made this folder first, and put programs of their own in it.
    folder.mkdir(0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o022:
        raise FanfoldError(f"{folder} is not yours alone; name another folder in FANFOLD_CACHE.")
    return folder
