"""The floor for PDFs: a process that only renders one statement's HTML, again and again."""

import asyncio
import os
import sys
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from time import time

from benchmarks import work
from fanfold_jobs import read_job
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.documents import worker
from fanfold_jobs.plan import Plan
from tests.harness.statements import pages_of

SECONDS = 6


async def pages_a_second(job_path, processes):
    async def one():
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-m", __name__, job_path, stdout=asyncio.subprocess.PIPE
        )
        return float((await process.communicate())[0])

    return sum(await asyncio.gather(*(one() for _ in range(processes))))


def main(job_path):
    job = read_job(job_path)
    variables = {
        "run": {"date": date(2026, 12, 1)},
        "customer": work.addressed_customer(1),
        "cms": {"lines": work.lines(1)},
    }
    html = Plan(job, Pools()).lookups[-1]._html.render(variables)
    with TemporaryDirectory() as fonts:
        worker._set_up_fonts(Path(fonts))
        # The renderer reads its warnings from stderr, which must therefore be a file.
        os.dup2(os.open(Path(fonts, "warnings"), os.O_RDWR | os.O_CREAT), 2)
        assert len(pages_of(worker._pdf_of(html, "", job.resources))) == 1
        count, began = 0, time()
        while time() < began + SECONDS:
            worker._pdf_of(html, "", job.resources)
            count += 1
        print(count / (time() - began))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
