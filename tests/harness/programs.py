"""Programs that tests need, installed from conda-forge on first use."""

import fcntl
import hashlib

from fanfold_cli.local import paths
from fanfold_cli.processes import child_process


def installed(*packages):
    """The folder that holds their programs."""
    folder = paths.cache() / "test-tools"
    prefix = folder / hashlib.sha256(repr(packages).encode()).hexdigest()[:8]
    paths.make_folder(folder, 0o755)
    with (folder / "install.lock").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        if not (prefix / ".complete").exists():
            with child_process.spawn(
                "fanfold_cli.local.installer", str(prefix), *packages
            ) as installer:
                assert installer.wait() == 0
            (prefix / ".complete").touch()
    return prefix / "bin"
