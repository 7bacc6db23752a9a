"""A real nginx in front of the receiver closes its idle connections at each reload."""

import asyncio
import os
import shutil
import signal
import socket
from contextlib import suppress

import pytest

from tests.harness.outside import customers
from tests.harness.waiting import until

NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
RECORDS = 2500
CONCURRENCY = 20

pytestmark = pytest.mark.skipif(not NGINX, reason="nginx is not installed")


class Nginx:
    def __init__(self, folder, port):
        self.folder, self.url, self.process = folder, f"http://127.0.0.1:{port}", None

    @property
    def requests_per_connection(self):
        """For each request that was answered, how many its connection had carried by then."""
        return [int(line) for line in (self.folder / "access.log").read_text().split()]

    async def reload(self):
        before = self._workers_ended()
        self.process.send_signal(signal.SIGHUP)
        await until(lambda: self._workers_ended() > before)

    def _workers_ended(self):
        return (self.folder / "error.log").read_text().count("exited with code 0")


@pytest.fixture
async def nginx(outside, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (tmp_path / "nginx.conf").write_text(f"""
        daemon off; pid nginx.pid; error_log error.log notice;
        events {{}}
        http {{
            {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
            log_format counts $connection_requests; access_log access.log counts;
            server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {outside.url}; }} }}
        }}
    """)
    server = Nginx(tmp_path, port)
    server.process = await asyncio.create_subprocess_exec(
        NGINX, "-p", tmp_path, "-c", "nginx.conf", "-e", "error.log"
    )

    def listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    try:
        await until(listening)
        yield server
    finally:
        server.process.terminate()
        await server.process.wait()


async def run_through_reloads(deployment, outside, nginx, deliver):
    outside.orders = {"A": customers(RECORDS)}
    await deployment.serve()
    job = outside.job(deliver=f"concurrency = {CONCURRENCY}\n{deliver}")
    run_id = await deployment.start(job.replace(f"{outside.url}/letters", f"{nginx.url}/letters"))
    await until(lambda: len(outside.accepted) > 100)
    reloads = 0
    while reloads < 5 or not (await deployment.runs.summary(run_id)).state.ended:
        await nginx.reload()
        reloads += 1
    return await deployment.ended(run_id)


async def test_without_reuse_reloads_leave_no_doubt(deployment, outside, nginx):
    summary = await run_through_reloads(deployment, outside, nginx, "reuse = false")

    assert set(nginx.requests_per_connection) == {1}
    assert (summary.sent, summary.unknown) == (RECORDS, 0)
    assert outside.received == outside.everyone_once


async def test_the_first_doubt_ends_reuse_and_names_the_key(deployment, outside, nginx):
    summary = await run_through_reloads(deployment, outside, nginx, "")

    assert summary.unknown <= CONCURRENCY
    assert summary.sent + summary.unknown == RECORDS
    async for record in deployment.runs.records(summary.id, "unknown"):
        assert "reuse = false" in record.error
