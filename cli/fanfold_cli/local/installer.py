"""The process that installs packages from conda-forge. It says on stdout why it failed."""

import asyncio
import os
import shutil
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve
from rattler.install import InstallerReporter

from fanfold_cli.processes import child_process


class Lines(InstallerReporter):
    """Progress for a stderr that is no terminal, where rattler's own bars are hidden."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._done = 0

    def on_transaction_operation_complete(self, operation: int) -> None:
        self._done += 1
        if self._done % 5 == 0 or self._done == self._total:
            print(f"Installed {self._done} of {self._total} packages.", file=sys.stderr)


async def install_into(prefix: Path, packages: list[str]) -> None:
    print(f"Installing PostgreSQL and RabbitMQ from conda-forge into {prefix}.", file=sys.stderr)
    # What an interrupted attempt downloaded is kept; what it linked may be incomplete.
    downloads = prefix.with_name("downloads")
    await asyncio.to_thread(shutil.rmtree, prefix, ignore_errors=True)
    records = await solve(
        ["conda-forge"],
        packages,
        gateway=Gateway(cache_dir=downloads / "index"),
        virtual_packages=VirtualPackage.detect(),
    )
    megabytes = sum(record.size or 0 for record in records) / 1e6
    print(f"This happens once: {len(records)} packages, {megabytes:.0f} MB.", file=sys.stderr)
    # rattler documents the protocol's empty methods as defaults; mypy takes them as abstract.
    reporter = None if sys.stderr.isatty() else Lines(len(records))  # type: ignore[abstract]
    await install(records, prefix, cache_dir=downloads / "packages", reporter=reporter)
    await asyncio.to_thread(shutil.rmtree, downloads)


if __name__ == "__main__":
    child_process.exit_with_parent()
    try:
        asyncio.run(install_into(Path(sys.argv[1]), sys.argv[2:]))
    except Exception as problem:  # rattler's errors share no base class
        print(problem, flush=True)
        os._exit(1)
    # Skip the interpreter's shutdown, during which rattler's threads could still call into it.
    os._exit(0)
