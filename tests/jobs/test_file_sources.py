"""Where a file source gets its file."""

import gzip
import os
import tempfile
from contextlib import AsyncExitStack

import asyncssh
import pytest
import trustme
from aiohttp import web

from fanfold.outcomes import Failed, TryAgain
from fanfold_contracts.engine.errors import UsageError
from fanfold_jobs import read_job
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.plan import Plan
from fanfold_jobs.validation import check_secrets
from tests.harness.file_servers import PASSWORD, USER, ftp_server, sftp_server

AUTHORITY = trustme.CA()
LOGIN = f'auth.basic = {{ user = "{USER}", password = "{{{{ secret.PARTNER }}}}" }}'


@pytest.fixture
def job_of(tmp_path):
    def job_of(source):
        text = f'name = "a"\ndeliver.url = "http://127.0.0.1/"\n[customers]\n{source}'
        (tmp_path / "job.toml").write_text(text)
        return read_job(tmp_path / "job.toml")

    return job_of


@pytest.fixture
async def keys(job_of, tmp_path, monkeypatch):
    (downloads := tmp_path / "downloads").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(downloads))
    monkeypatch.setenv("FANFOLD_SECRET_PARTNER", PASSWORD)

    async def keys(source, **params):
        found = []
        async for page in Plan(job_of(source), pools).customers.pages({"params": params}, None):
            assert list(downloads.iterdir()) == []
            found += [row.key for row in page.rows]
        return found

    async with Pools() as pools:
        yield keys
    assert list(downloads.iterdir()) == []


@pytest.fixture(params=["file", "http", "ftp", "ftps", "ftpis", "sftp"])
async def place(request, tmp_path, stand_in, monkeypatch):
    """The keys that name the file `params.name` in `tmp_path`."""
    AUTHORITY.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    async with AsyncExitStack() as stack:
        scheme, more = request.param, LOGIN
        if scheme == "file":
            yield 'file = "{{ params.name }}"\n'
            return
        if scheme == "http":
            server = await stand_in(lambda asked: web.FileResponse(tmp_path / asked.path[1:]))
            more += "\ncsv = {}"
        elif scheme == "sftp":
            server = await stack.enter_async_context(sftp_server(tmp_path))
            more += f'\nhost_key = "{server.host_key}"'
        else:
            server = stack.enter_context(ftp_server(tmp_path, scheme=scheme, authority=AUTHORITY))
        yield f'url = "{server.url}/{{{{ params.name }}}}"\n{more}\n'


async def test_a_file_is_read_in_the_format_of_its_name(keys, place, tmp_path):
    (tmp_path / "a.csv").write_text("id;name\n001;Ada\n002;Bo\n")
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(b'{"id": "003"}\n'))
    assert await keys(place, name="a.csv") == ["001", "002"]
    assert await keys(place, name="a.jsonl.gz") == ["003"]


async def test_max_age_refuses_an_old_file(keys, place, tmp_path):
    (tmp_path / "a.csv").write_text("id\n1\n")
    assert await keys(f'{place}max_age = "12h"', name="a.csv") == ["1"]
    os.utime(tmp_path / "a.csv", (1_600_000_000,) * 2)
    with pytest.raises(Failed, match=r"^customers: .*2020-09-13 12:26:40 UTC, .* max_age \(12h\)"):
        await keys(f'{place}max_age = "12h"', name="a.csv")


async def test_a_private_key_logs_in(keys, job_of, tmp_path, monkeypatch):
    key = asyncssh.generate_private_key("ssh-ed25519")
    (tmp_path / "a.csv").write_text("id\n1\n")
    async with sftp_server(tmp_path, client_key=key) as server:
        source = f"""
            url = "sftp://{USER}@127.0.0.1:{server.port}/a.csv"
            host_key = "{server.host_key}"
            private_key = "{{{{ secret.KEY }}}}"
        """
        with pytest.raises(UsageError, match="FANFOLD_SECRET_KEY is not set"):
            check_secrets(job_of(source))
        monkeypatch.setenv("FANFOLD_SECRET_KEY", key.export_private_key().decode())
        assert await keys(source) == ["1"]


async def test_a_secret_that_comes_back_as_the_file_is_not_shown(keys, stand_in):
    server = await stand_in(lambda asked: web.Response(text=f"Bad token {asked.query['t']}"))
    with pytest.raises(Failed, match="row 1 is 'Bad token") as failure:
        await keys(f'url = "{server.url}/a.csv?t={{{{ secret.PARTNER }}}}"')
    assert PASSWORD not in str(failure.value)


async def test_a_param_cannot_lead_out_of_the_folder(keys):
    with pytest.raises(Failed, match="leads out of"):
        await keys('file = "in/{{ params.name }}"', name="../job.toml")


async def test_a_local_file_that_changes_while_it_is_read_is_tried_again(job_of, tmp_path):
    (tmp_path / "a.csv").write_text("id\n" + "".join(f"{n}\n" for n in range(5000)))
    pages = Plan(job_of('file = "a.csv"'), Pools()).customers.pages({}, None)
    await anext(pages)
    with (tmp_path / "a.csv").open("a") as file:
        file.write("5000\n")
    with pytest.raises(TryAgain, match="changed while it was read"):
        await anext(pages)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ('url = "sftp://a@127.0.0.1/a"\nhost_key = "MD5:ab:cd"', "host_key must be a fingerprint"),
        ('url = "sftp://a@127.0.0.1/a"\nprivate_key = "id_rsa"', "private_key must come from a"),
        ('url = "ftp://127.0.0.1/a"\nhost_key = "x"', "host_key does not go with a file at ftp"),
        ('url = "smb://127.0.0.1/a.csv"', "url must begin with http://"),
        ('file = "ftp://127.0.0.1/a.csv"', "file takes a path"),
        ('file = "a.csv"\ncsv.encoding = "ansi"', "csv.encoding must be"),
        ('file = "a.csv"\ncsv.delimiter = ";;"', "csv.delimiter must be one character"),
    ],
)
def test_a_wrong_key_is_refused_with_the_job_file(job_of, source, reason):
    with pytest.raises(UsageError, match=f"customers.{reason}"):
        job_of(source)
