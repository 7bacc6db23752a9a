"""The peak memory of a processing replica that loads a CSV. It reads /proc, so it needs Linux.

From the repository's root: .venv/bin/python -m benchmarks.loading [ROWS ...]
It starts private servers, unless FANFOLD_DATABASE_URL and FANFOLD_BROKER_URL name others.
"""

import argparse
import asyncio
import os
import re
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic

from fanfold_cli.local.servers import LocalServers
from tests.harness.deployment import Deployment

# The approval stops the run once it has loaded, so nothing is sent.
JOB = """
name = "loading"
customers.file = "customers.csv"
deliver.url = "http://127.0.0.1/never-called"
approvals = [{ name = "hold" }]
"""


def write_table(path: Path, rows: int) -> float:
    """Returns its size in MB."""
    with path.open("w", encoding="utf-8") as file:
        file.write("id,name,email,street,balance\n")
        file.writelines(
            f'{n:08},Customer {n},customer{n}@example.com,"{n % 900} High St, Köln",{n % 5000}.50\n'
            for n in range(rows)
        )
    return path.stat().st_size / 1e6


def peak_mib(pid: int) -> float:
    peak = re.search(r"VmHWM:\s*([0-9]+) kB", Path(f"/proc/{pid}/status").read_text())
    assert peak
    return int(peak[1]) / 1024


async def measure(database_url: str, broker_url: str, folder: Path, rows: int) -> str:
    size = write_table(folder / "customers.csv", rows)
    async with Deployment(database_url, broker_url, folder).open() as deployment:
        _, processing = await deployment.serve("management", "processing")
        idle, began = peak_mib(processing.process.pid), monotonic()
        run_id = await deployment.start(JOB)
        while not await deployment.count("approvals"):
            assert not (await deployment.runs.summary(run_id)).state.ended, "the load failed"
            await asyncio.sleep(0.25)
        seconds, peak = monotonic() - began, peak_mib(processing.process.pid)
        assert (await deployment.runs.summary(run_id)).pending == rows
    return (
        f"{rows:,} rows, {size:.0f} MB: peak RSS {peak:.0f} MiB ({idle:.0f} idle), {seconds:.0f} s"
    )


async def main(sizes: list[int]) -> None:
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="fanfold-loading-")))
        urls = [os.environ.get(f"FANFOLD_{it}_URL", "") for it in ("DATABASE", "BROKER")]
        if not all(urls):
            servers = LocalServers(folder / "servers")
            await stack.enter_async_context(servers.in_use())
            urls = [servers.postgres.url, servers.rabbitmq.url]
        results = [await measure(urls[0], urls[1], folder, rows) for rows in sizes]
    print("\n".join(results))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[100_000, 1_000_000])
    asyncio.run(main(parser.parse_args().rows))
