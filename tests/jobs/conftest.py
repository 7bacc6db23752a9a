import asyncio
import textwrap
from dataclasses import dataclass
from datetime import date

import msgspec
import pytest
from aiohttp import web
from multidict import CIMultiDictProxy
from yarl import URL

from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.jobfile.stored import stored_job
from fanfold_jobs.plan import Plan
from fanfold_jobs.validation import read_job


@dataclass
class Received:
    method: str
    url: URL
    headers: CIMultiDictProxy
    body: bytes


class StandIn:
    """An outside system on loopback. `answer` takes a request and gives a response or JSON data."""

    def __init__(self, answer):
        self.answer = answer
        self.received = []

    async def handle(self, request):
        body = await request.read()
        self.received.append(Received(request.method, request.rel_url, request.headers, body))
        answer = self.answer(request)
        if asyncio.iscoroutine(answer):
            answer = await answer
        return answer if isinstance(answer, web.StreamResponse) else web.json_response(answer)


@pytest.fixture
async def stand_in():
    runners = []

    async def start(answer):
        system = StandIn(answer)
        server = web.Server(system.handle, handler_cancellation=True, access_log=None)
        runners.append(runner := web.ServerRunner(server, shutdown_timeout=0.1))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        system.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        return system

    yield start
    for runner in runners:
        await runner.cleanup()


@pytest.fixture
def job_file(tmp_path):
    """Write the smallest job, with the given lines in place of its parts."""

    def write(*, top="", customers="", deliver="", more="", source=None, receiver=None):
        text = "\n".join(
            [
                'name = "letters"',
                top,
                "[customers]",
                f"url = '''{source or 'http://127.0.0.1/customers'}'''",
                textwrap.dedent(customers),
                "[deliver]",
                f"url = '''{receiver or 'http://127.0.0.1/letters'}'''",
                textwrap.dedent(deliver),
                textwrap.dedent(more),
            ]
        )
        path = tmp_path / "job.toml"
        path.write_text(text, "utf-8")
        return path

    return write


@pytest.fixture
async def plan_of(job_file):
    async with Pools() as pools:

        def compile_stored(**parts):
            stored = msgspec.json.encode(read_job(job_file(**parts)))
            return Plan(stored_job(stored), pools)

        yield compile_stored


@pytest.fixture
def variables():
    return {
        "run": {"id": "run-1", "date": date(2026, 1, 31)},
        "params": {},
        "customer": {"id": 7, "name": "Ada"},
    }
