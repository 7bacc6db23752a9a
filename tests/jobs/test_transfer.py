"""What holds for a transfer by every protocol, each against a real server."""

import asyncio
import io
import os
import random
import socket
import sys
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta

import asyncssh
import msgspec
import pytest
import trustme
from aiohttp import web
from pyftpdlib.filesystems import AbstractedFS
from pyftpdlib.handlers import DTPHandler, TLS_DTPHandler

from fanfold import Failed, TryAgain, Unauthorized
from fanfold.base.values import result_decoder
from fanfold.connectors.transfer.get_file import get_file
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.calls.request_keys import ReadRequestKeys
from fanfold_jobs.sources.files.remote import RemoteFileTable
from fanfold_jobs.templates.scope import Scope
from tests.harness.file_servers import PASSWORD, USER, FileServer, ftp_server, sftp_server

CONTENT = random.Random(5).randbytes(2_500_001)
HALF = len(CONTENT) // 2
WRITTEN = datetime(2020, 3, 4, 5, 6, 7, tzinfo=UTC)
AUTHORITY = trustme.CA()
BRIEF = timedelta(seconds=0.5)
FILE_SERVERS = ["ftp", "ftps", "ftpis", "sftp"]


class Partner:
    """Has `list.csv`. Halfway through sending it, the server meets with `mishap`."""

    def __init__(self, home):
        self.folder, self.inbox = home / "served", home / "inbox"
        self.folder.mkdir()
        self.inbox.mkdir()
        self.file, self.target = self.folder / "list.csv", self.inbox / "list.csv"
        self.file.write_bytes(CONTENT)
        os.utime(self.file, (WRITTEN.timestamp(),) * 2)
        self.target.write_text("yesterday's")
        self.mishap, self.server = None, None

    async def get(self, name="list.csv", **options):
        login = {"user": USER, "password": PASSWORD, "host_key": self.server.host_key}
        return await get_file(f"{self.server.url}/{name}", self.target, **login | options)

    async def fails(self, kind, reason, name="list.csv", **options):
        with pytest.raises(kind, match=reason) as failure:
            await self.get(name, **options)
        assert type(failure.value) is kind
        assert PASSWORD not in str(failure.value)
        assert [file.read_text() for file in self.inbox.iterdir()] == ["yesterday's"]

    def touch_file(self):
        if self.mishap == "grows":
            with self.file.open("ab") as file:
                file.write(b"more")
        elif self.mishap == "is rewritten":
            os.utime(self.file)
        elif self.mishap == "is taken away":
            self.file.unlink()
        else:
            return
        self.mishap = None

    def ftp_quirks(self, scheme):
        partner = self

        class File(io.FileIO):
            def read(self, size):
                if self.tell() > HALF:
                    partner.touch_file()
                    if partner.mishap == "ends early":
                        return b""
                return super().read(size)

        class Files(AbstractedFS):
            def open(self, name, mode):
                return File(name)

        class Data(DTPHandler if scheme == "ftp" else TLS_DTPHandler):
            def send(self, data):
                if self.tot_bytes_sent > HALF and partner.mishap == "is cut":
                    self.cmd_channel.close()
                stopped = self.tot_bytes_sent > HALF and partner.mishap in ("is cut", "stalls")
                return 0 if stopped else super().send(data)

        class Quirks:
            abstracted_fs, dtp_handler, use_sendfile = Files, Data, False

        return Quirks

    def sftp_quirks(self):
        partner = self

        class Files(asyncssh.SFTPServer):
            async def read(self, file, offset, size):
                if offset > HALF:
                    partner.touch_file()
                    if partner.mishap == "is cut":
                        self.connection.abort()
                    if partner.mishap == "stalls":
                        await self.connection.wait_closed()
                    if partner.mishap == "ends early":
                        return b""
                return super().read(file, offset, min(size, 30_000))

        return Files

    async def answer(self, request):
        if request.headers.get("Authorization") != "Basic cGFydG5lcjpjb3JyZWN0LWhvcnNl":
            return web.Response(status=401)
        if not self.mishap:
            return web.FileResponse(self.folder / request.path[1:])
        response = web.StreamResponse(headers={"Content-Length": str(len(CONTENT))})
        await response.prepare(request)
        await response.write(CONTENT[:HALF])
        if self.mishap == "is cut":
            request.transport.close()
        await asyncio.Event().wait()
        return response


@pytest.fixture(params=["http", *FILE_SERVERS])
async def partner(request, tmp_path, stand_in, monkeypatch):
    scheme, partner = request.param, Partner(tmp_path)
    AUTHORITY.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    async with AsyncExitStack() as stack:
        if scheme == "http":
            port = int((await stand_in(partner.answer)).url.rpartition(":")[2])
            partner.server = FileServer(scheme, USER, PASSWORD, port)
        elif scheme == "sftp":
            serving = sftp_server(partner.folder, files=partner.sftp_quirks())
            partner.server = await stack.enter_async_context(serving)
        else:
            quirks = partner.ftp_quirks(scheme)
            serving = ftp_server(partner.folder, scheme=scheme, authority=AUTHORITY, quirks=quirks)
            partner.server = stack.enter_context(serving)
        yield partner


def only(*schemes):
    return pytest.mark.parametrize("partner", schemes, indirect=True)


async def test_a_file_replaces_the_target_and_a_step_can_record_the_result(partner):
    partner.file.rename(partner.folder / "Kunden März #1.csv")
    got = await partner.get("Kunden März %231.csv")
    assert [file.read_bytes() for file in partner.inbox.iterdir()] == [CONTENT]
    assert (got.path, got.size, got.modified) == (str(partner.target), len(CONTENT), WRITTEN)
    assert result_decoder(get_file).decode(msgspec.json.encode(got)) == got


async def test_an_empty_file_is_whole(partner):
    partner.file.write_bytes(b"")
    await partner.get(max_age=timedelta(hours=1))
    assert partner.target.read_bytes() == b""


async def test_a_cut_transfer_leaves_nothing(partner):
    partner.mishap = "is cut"
    await partner.fails(TryAgain, "was cut off")


async def test_a_stall_ends_at_the_timeout(partner):
    partner.mishap = "stalls"
    await partner.fails(TryAgain, "within 0.5s|sent nothing for 0.5s", timeout=BRIEF)


@only("http", "ftp", "sftp")
async def test_the_deadline_ends_what_the_timeout_does_not(partner):
    partner.mishap = "stalls"
    await partner.fails(TryAgain, "took longer than 0.2s", deadline=timedelta(seconds=0.2))


async def test_a_refused_login_is_unauthorized(partner):
    await partner.fails(Unauthorized, "refused the login|HTTP 401", password=f"{PASSWORD}!")


async def test_a_refused_connection_may_pass(partner):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        partner.server.port = unheard.getsockname()[1]
        await partner.fails(TryAgain, "cannot connect to .*: connection refused")


@pytest.mark.parametrize("max_age", [None, timedelta(hours=1)])
async def test_a_missing_file_fails(partner, max_age):
    await partner.fails(Failed, "/other.csv|HTTP 404", "other.csv", max_age=max_age)


async def test_a_file_that_is_too_old_or_too_large_is_not_read(partner):
    reason = r"2020-03-04 05:06:07 UTC, longer ago than max_age \(26h\)"
    await partner.fails(Failed, reason, max_age=timedelta(hours=26))
    await partner.fails(Failed, "larger than 1,000 bytes", max_bytes=1000)
    assert "RETR list.csv" not in partner.server.received


@only(*FILE_SERVERS)
@pytest.mark.parametrize(
    ("mishap", "reason"),
    [
        ("grows", "changed while it was read"),
        ("is rewritten", "changed while it was read"),
        ("ends early", "bytes came of a file of 2,500,001"),
    ],
)
async def test_a_server_s_word_that_all_went_well_is_checked(partner, mishap, reason):
    partner.mishap = mishap
    await partner.fails(TryAgain, reason)


@only("ftp", "sftp")
async def test_a_mailbox_may_take_away_what_has_been_read(partner):
    partner.mishap = "is taken away"
    await partner.get()
    assert partner.target.read_bytes() == CONTENT


@only("ftp", "sftp")
async def test_a_path_must_name_a_file_and_nothing_more(partner):
    await partner.fails(Failed, "control character", "list.csv%0D%0ADELE list.csv")
    await partner.fails(Failed, "control character", password="a\r\nDELE list.csv")
    await partner.fails(Failed, "write . as %3F and # as %23", "list.csv#1")
    assert partner.server.received == []
    (partner.folder / "out").mkdir()
    await partner.fails(Failed, "/out is a folder", "out")
    await partner.fails(Failed, "/out/ is a folder", "out/")


@only("ftps", "ftpis")
async def test_no_login_goes_to_a_server_whose_certificate_is_not_trusted(partner, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    await partner.fails(Failed, "certificate of .* is not trusted")
    assert set(partner.server.received) <= {"AUTH TLS"}


@only("http")
async def test_a_target_that_cannot_be_written_is_named(partner):
    with pytest.raises(Failed, match=r"cannot write .*absent/list\.csv: no such file"):
        await get_file(partner.server.url, partner.inbox / "absent" / "list.csv")


@pytest.mark.parametrize("url", ["list.csv", "file:///list.csv", "ftp:///a", "ftp://a:b/c", ""])
async def test_a_url_must_name_a_server(url, tmp_path):
    with pytest.raises(Failed, match="must name a host"):
        await get_file(url, tmp_path / "list.csv")


async def test_a_job_renders_its_url_and_keeps_its_secrets(partner, monkeypatch):
    monkeypatch.setenv("FANFOLD_SECRET_WORD", PASSWORD)
    url = partner.server.url.replace("//", f"//{USER}:{{{{ secret.word }}}}@")
    async with Pools() as pools:
        request = ReadRequestKeys(url=url + "/{{ params.name }}.csv")
        table = RemoteFileTable(request=request, host_key=partner.server.host_key)
        source = table.compile(Scope("customers", ("params",)), pools)
        await source.download({"params": {"name": "list"}}, partner.target)
        with pytest.raises(Failed, match=r"^customers: (?!customers)") as failure:
            await source.download({"params": {"name": PASSWORD}}, partner.target)
    assert PASSWORD not in str(failure.value)
    assert partner.target.read_bytes() == CONTENT


@only("ftps")
async def test_a_service_s_loop_gets_a_file_and_loads_only_the_library_it_needs(partner):
    program = """
import sys, uvloop
from fanfold.connectors.transfer.get_file import get_file
from fanfold_jobs.sources.files import remote
assert not {"aioftp", "asyncssh"} & set(sys.modules)
uvloop.run(get_file(*sys.argv[1:]))
assert "asyncssh" not in sys.modules
"""
    arguments = f"{partner.server.url_with_login}/list.csv", partner.target
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", program, *arguments)
    assert await process.wait() == 0
    assert partner.target.read_bytes() == CONTENT
