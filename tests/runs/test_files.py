"""Whole runs whose customers are in a file."""

import asyncio
import json
from collections import Counter
from contextlib import asynccontextmanager

import asyncssh
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from pyftpdlib.handlers import DTPHandler

from tests.harness.file_servers import ftp_server, sftp_server

# While the table `gate` is locked, no page after the first 10,000 rows can commit.
HOLD_HALFWAY = """
    CREATE TABLE gate ();
    CREATE FUNCTION pass_gate() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT
        AS 'BEGIN PERFORM FROM gate; RETURN NEW; END';
    CREATE TRIGGER halfway BEFORE UPDATE ON fan_outs FOR EACH ROW
        WHEN (OLD.rows_read > 10000) EXECUTE FUNCTION pass_gate()
"""


def job(outside, source, name="letters"):
    return f"""
        name = "{name}"
        [customers]
        {source}
        [deliver]
        url = "{outside.url}/letters"
        json = {{ to = "{{{{ customer.id }}}}", text = "{{{{ customer.first_name }}}}" }}
    """


def table(rows):
    return "id,first_name\n" + "".join(f"{number:05},Customer {number}\n" for number in rows)


async def test_a_csv_from_a_spreadsheet_is_sent_as_the_clean_one(deployment, outside, tmp_path):
    (tmp_path / "customers.csv").write_bytes(
        '\ufeff ID , First Name \r\n00123,Zoë\r\n00124,"Ann\r\nLee"\r\n00123,Zoë\r\n'.encode()
    )
    await deployment.serve()
    summary = await deployment.run(job(outside, 'file = "customers.csv"'))

    assert sorted(tuple(json.loads(call.body).values()) for call in outside.calls) == [
        ("00123", "Zoë"),
        ("00124", "Ann\nLee"),
    ]
    assert (summary.state, summary.total, summary.duplicates) == ("completed", 2, 1)


@asynccontextmanager
async def cutting_servers(path, cuts):
    """Each drops its connection halfway through the file, for as long as `cuts` holds it."""
    content = path.read_bytes()
    half = len(content) // 2

    class Data(DTPHandler):
        def send(self, data):
            if self.tot_bytes_sent > half and "ftp" in cuts:
                self.cmd_channel.close()
                return 0
            return super().send(data[:4096])

    class Quirks:
        dtp_handler, use_sendfile = Data, False

    class Files(asyncssh.SFTPServer):
        def read(self, file, offset, size):
            if offset > half and "sftp" in cuts:
                self.connection.abort()
            return super().read(file, offset, size)

    async def answer(request):
        response = web.StreamResponse(headers={"Content-Length": str(len(content))})
        await response.prepare(request)
        await response.write(content[:half] if "http" in cuts else content)
        request.transport.close()
        return response

    app = web.Application()
    app.router.add_get(f"/{path.name}", answer)
    async with Server(app, host="127.0.0.1") as http, sftp_server(path.parent, files=Files) as sftp:
        with ftp_server(path.parent, quirks=Quirks) as ftp:
            yield {
                "http": f'url = "{http.make_url(path.name)}"',
                "ftp": f'url = "{ftp.url_with_login}/{path.name}"',
                "sftp": f'url = "{sftp.url_with_login}/{path.name}"\nhost_key = "{sftp.host_key}"',
            }


async def test_a_cut_transfer_sends_nothing_and_claims_nobody(deployment, outside, tmp_path):
    path, cuts = tmp_path / "customers.csv", {"http", "ftp", "sftp"}
    path.write_text(table(range(100)).replace("Customer", "Long" * 500))
    await deployment.serve()
    async with cutting_servers(path, cuts) as sources:
        for name, source in sources.items():
            await deployment.apply(job(outside, f"{source}\nretry.attempts = 1", name))

        async def run_each():
            runs = [await deployment.runs.start(name) for name in sources]
            return await asyncio.gather(*map(deployment.ended, runs))

        for summary in await run_each():
            assert (summary.state, summary.total) == ("failed", 0)
            assert "was cut off" in repr(summary)
        assert outside.calls == []

        cuts.clear()
        assert {summary.state for summary in await run_each()} == {"completed"}
    assert outside.received == {f"{number:05}": 3 for number in range(100)}


async def test_a_replica_killed_while_loading_a_file_counts_exactly(deployment, outside, tmp_path):
    rows = [*range(100), *[7] * 12_000, *range(100, 200), *[150] * 12_000, *range(200, 300)]
    (tmp_path / "customers.csv").write_text(table(rows).replace("\n", "\n,Nobody\n", 1))
    deployment.configure(lease="3s", heartbeat="1s")
    _, processing, _ = await deployment.serve()
    async with deployment.connection() as gate:
        await gate.execute(HOLD_HALFWAY)
        await gate.execute("BEGIN; LOCK gate")
        run_id = await deployment.start(job(outside, 'file = "customers.csv"'))
        await deployment.has(1, "fan_outs WHERE state = 'loading' AND rows_read > 10000")
        await processing.kill()
    assert outside.calls == []
    await deployment.serve("processing")

    summary = await deployment.ended(run_id)
    assert outside.received == Counter(f"{number:05}" for number in range(300))
    assert (summary.sent, summary.failed, summary.duplicates) == (300, 1, 24_000)
