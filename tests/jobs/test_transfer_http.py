"""Telling a whole HTTP reply from a cut one, byte by byte."""

import asyncio
import gzip
import os
import ssl
import sys
from datetime import timedelta

import pytest
import trustme
from aiohttp import web

from fanfold import Failed, TryAgain
from fanfold.connectors.transfer.get_file import get_file

CONTENT = b"id,name\n" + b"1,Ada\n" * 500_000
PACKED = gzip.compress(CONTENT)
OK = b"HTTP/1.1 200 OK\r\n"
GZIP = OK + b"Content-Encoding: gzip\r\n\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n" % (len(CONTENT), CONTENT)


@pytest.fixture
async def saying():
    """Start a server that answers with these pieces, a pause apart, and hangs up."""
    servers = []

    async def start(*pieces, pause=0, tls=None):
        async def answer(reader, writer):
            await reader.readuntil(b"\r\n\r\n")
            for piece in pieces:
                writer.write(piece)
                await asyncio.sleep(pause)
            writer.close()

        servers.append(server := await asyncio.start_server(answer, "127.0.0.1", 0, ssl=tls))
        return f"{'https' if tls else 'http'}://127.0.0.1:{server.sockets[0].getsockname()[1]}/"

    yield start
    for server in servers:
        server.close()


WHOLE = {
    "chunked": CHUNKED + b"0\r\n\r\n",
    "gzip": GZIP + PACKED,
    "gzip in two members": GZIP + gzip.compress(CONTENT[:9]) + gzip.compress(CONTENT[9:]),
}
NOT_WHOLE = {
    "no last chunk": (CHUNKED, TryAgain, "cut off"),
    "no gzip trailer": (GZIP + PACKED[:-4], TryAgain, "cut off"),
    "no gzip at all": (GZIP, TryAgain, "cut off"),
    "wrong checksum": (GZIP + PACKED[:-8] + bytes(8), TryAgain, "damaged"),
    "no framing": (OK + b"\r\n" + CONTENT, Failed, "no Content-Length"),
    "brotli": (GZIP.replace(b"gzip", b"br") + b"?", Failed, "only gzip"),
    "a part": (b"HTTP/1.1 206 Part\r\nContent-Length: 2\r\n\r\nid", Failed, "only a part"),
    "not yet": (b"HTTP/1.1 202 Soon\r\nContent-Length: 2\r\n\r\n{}", TryAgain, "not ready"),
}


@pytest.mark.parametrize("case", WHOLE)
async def test_a_reply_needs_no_length_if_its_end_is_marked(saying, tmp_path, case):
    await get_file(await saying(WHOLE[case]), tmp_path / "got")
    assert (tmp_path / "got").read_bytes() == CONTENT


@pytest.mark.parametrize("case", NOT_WHOLE)
async def test_what_may_not_be_the_whole_file_is_not_kept(saying, tmp_path, case):
    reply, kind, reason = NOT_WHOLE[case]
    with pytest.raises(kind, match=reason):
        await get_file(await saying(reply), tmp_path / "got")
    assert list(tmp_path.iterdir()) == []


async def test_the_limits_hold_where_the_server_states_nothing(saying, tmp_path):
    url = await saying(GZIP + PACKED)
    with pytest.raises(Failed, match="larger than 100,000 bytes"):
        await get_file(url, tmp_path / "got", max_bytes=100_000)
    with pytest.raises(Failed, match="gives no time"):
        await get_file(url, tmp_path / "got", max_age=timedelta(days=1))


async def test_a_transfer_may_outlast_the_timeout_while_bytes_come(saying, tmp_path):
    url = await saying(OK + b"Content-Length: 60\r\n\r\n", *[b"x"] * 60, pause=0.02)
    got = await get_file(url, tmp_path / "got", timeout=timedelta(seconds=1))
    assert got.size == 60


async def test_credentials_do_not_follow_a_redirect_to_another_origin(stand_in, tmp_path):
    store = await stand_in(lambda _: web.Response(body=CONTENT))
    onward = {"Location": f"{store.url}/signed"}
    front = await stand_in(lambda _: web.Response(status=302, headers=onward, text="Moved"))
    url = f"{front.url}/list?signature=a%2Fb%7E"
    await get_file(url, tmp_path / "got", user="u", password="p", headers={"X-Key": "k"})
    assert (tmp_path / "got").read_bytes() == CONTENT
    assert front.received[0].url.raw_query_string == "signature=a%2Fb%7E"
    assert {"Authorization", "X-Key"} <= set(front.received[0].headers)
    assert not {"Authorization", "X-Key"} & set(store.received[0].headers)


async def test_https_trusts_the_authorities_that_the_process_started_with(saying, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    url = await saying(GZIP + PACKED, tls=tls)
    with pytest.raises(Failed, match="is not trusted"):
        await get_file(url, tmp_path / "got")
    program = f"import asyncio, sys, {get_file.__module__} as it\n"
    program += "asyncio.run(it.get_file(*sys.argv[1:]))"
    trusting = os.environ | {"SSL_CERT_FILE": str(tmp_path / "authority.pem")}
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", program, url, tmp_path / "got", env=trusting
    )
    assert await process.wait() == 0
    assert (tmp_path / "got").read_bytes() == CONTENT
