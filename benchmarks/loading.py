"""The peak memory of a processing replica that loads a CSV. It reads /proc, so it needs Linux.

From the repository's root: .venv/bin/python -m benchmarks.loading [ROWS ...]
"""

import argparse
import asyncio
from pathlib import Path
from time import monotonic

from benchmarks.bench import Bench, bench, peak_megabytes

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


async def measure(ready: Bench, rows: int) -> str:
    size = write_table(ready.folder / "customers.csv", rows)
    async with ready.deployment() as deployment:
        _, processing = await deployment.serve("management", "processing")
        idle, began = peak_megabytes(processing.process.pid), monotonic()
        run_id = await deployment.start(JOB)
        while not await deployment.count("approvals"):
            assert not (await deployment.runs.summary(run_id)).state.ended, "the load failed"
            await asyncio.sleep(0.25)
        seconds, peak = monotonic() - began, peak_megabytes(processing.process.pid)
        assert (await deployment.runs.summary(run_id)).pending == rows
    return (
        f"{rows:,} rows, {size:.0f} MB: peak RSS {peak:.0f} MB ({idle:.0f} idle), {seconds:.0f} s"
    )


async def main(sizes: list[int]) -> None:
    async with bench() as ready:
        for rows in sizes:
            print(await measure(ready, rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[100_000, 1_000_000])
    asyncio.run(main(parser.parse_args().rows))
