"""Calls go through the proxy that the environment names."""

import asyncio
import base64
import ssl

import pytest
import trustme
from aiohttp import web

from fanfold.activities import HttpClient
from fanfold.outcomes import TryAgain, Unauthorized

HOST = "post.invalid"


class ForwardProxy:
    """Whatever host it is asked for, it passes the request to one port on loopback."""

    def __init__(self):
        self.port = self.refusal = None
        self.heads = []

    async def serve(self, reader, writer):
        self.heads.append(head := await reader.readuntil(b"\r\n\r\n"))
        if self.refusal:
            writer.write(b"HTTP/1.1 %d No\r\nContent-Length: 0\r\n\r\n" % self.refusal)
            writer.close()
            return
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self.port)
        if head.startswith(b"CONNECT"):
            writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        else:
            to_server.write(head)
        await asyncio.gather(self._copy(reader, to_server), self._copy(from_server, writer))

    async def _copy(self, reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()


@pytest.fixture
async def proxy(monkeypatch):
    proxy = ForwardProxy()
    async with await asyncio.start_server(proxy.serve, "127.0.0.1", 0) as listener:
        address = f"shop:p%40ss@127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        for name in "http_proxy", "https_proxy", "no_proxy", "NO_PROXY":
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HTTPS_PROXY", f"http://{address}")
        monkeypatch.setenv("HTTP_PROXY", address)
        yield proxy


async def test_https_is_tunnelled_with_the_proxys_login(proxy, monkeypatch):
    async def answer(request):
        return web.json_response({"got": await request.json(), "headers": list(request.headers)})

    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(HOST).configure_cert(context)
    # aiohttp reads SSL_CERT_FILE only as it is imported.
    authority.configure_trust(trusting := ssl.create_default_context())
    monkeypatch.setattr("aiohttp.connector._SSL_CONTEXT_VERIFIED", trusting)
    await (runner := web.ServerRunner(web.Server(answer))).setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
    proxy.port = runner.addresses[0][1]

    async with HttpClient() as http:
        reply = await http.send(f"https://{HOST}/letters", "Dear Ada")
    await runner.cleanup()

    assert (reply["got"], "Proxy-Authorization" in reply["headers"]) == ("Dear Ada", False)
    assert proxy.heads[0].startswith(f"CONNECT {HOST}:443".encode())
    assert base64.b64encode(b"shop:p@ss") in proxy.heads[0]


async def test_plain_http_is_proxied_but_loopback_never(proxy, stand_in):
    receiver = await stand_in(lambda _: {})
    proxy.port = int(receiver.url.rpartition(":")[2])
    async with HttpClient() as http:
        await http.get(receiver.url)
        await http.get(receiver.url.replace("127.0.0.1", "localhost"))
        assert proxy.heads == []
        await http.get(f"http://{HOST}/offers")
    assert proxy.heads[0].startswith(f"GET http://{HOST}/offers".encode())


async def test_no_proxy_exempts_a_host(proxy, stand_in, monkeypatch):
    async def to_loopback(_resolver, host, port, family):
        place = {"host": "127.0.0.1", "port": port, "family": 2, "proto": 0, "flags": 0}
        return [{"hostname": host, **place}]

    receiver = await stand_in(lambda _: {})
    monkeypatch.setattr("aiohttp.resolver.DefaultResolver.resolve", to_loopback)
    monkeypatch.setenv("NO_PROXY", "example.com, .invalid")
    async with HttpClient() as http:
        await http.get(receiver.url.replace("127.0.0.1", HOST))
    assert (len(receiver.received), proxy.heads) == (1, [])


@pytest.mark.parametrize(("status", "kind"), [(407, Unauthorized), (502, TryAgain)])
async def test_a_refused_tunnel_leaves_no_doubt(proxy, status, kind):
    proxy.refusal = status
    async with HttpClient() as http:
        with pytest.raises(kind, match=f"the proxy answered HTTP {status}") as refusal:
            await http.send(f"https://{HOST}/letters", {})
    assert "ss@" not in str(refusal.value)
