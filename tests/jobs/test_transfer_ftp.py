"""The ways in which FTP servers differ."""

from datetime import timedelta

import pytest
import trustme
from OpenSSL import SSL
from pyftpdlib.handlers import FTPHandler, TLS_DTPHandler

from fanfold import Failed, TryAgain, Unauthorized
from fanfold.connectors.transfer import over_ftp
from fanfold.connectors.transfer.getting import get_file
from tests.harness.file_servers import ftp_server

AUTHORITY = trustme.CA()
CONTENT = b"id\r\n1\n"


@pytest.fixture
def get(tmp_path, monkeypatch):
    (tmp_path / "list.csv").write_bytes(CONTENT)
    AUTHORITY.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))

    async def content(server, **options):
        await get_file(f"{server.url_with_login}/list.csv", tmp_path / "got", **options)
        return (tmp_path / "got").read_bytes()

    return content


async def test_the_data_connection_resumes_the_tls_session_and_only_after_retr(get, tmp_path):
    resumed = []

    class Data(TLS_DTPHandler):
        def readable(self):
            return "RETR list.csv" in server.received and super().readable()

        def handle_ssl_established(self):
            resumed.append(SSL._lib.SSL_session_reused(self.socket._ssl))

    class Quirks:
        dtp_handler = Data

    with ftp_server(tmp_path, scheme="ftps", authority=AUTHORITY, quirks=Quirks) as server:
        assert await get(server) == CONTENT
    assert resumed == [1]


async def test_ftps_is_implicit_on_the_conventional_port_alone(get, tmp_path, monkeypatch):
    with ftp_server(tmp_path, scheme="ftpis", authority=AUTHORITY) as server:
        server.scheme = "ftps"
        with pytest.raises(TryAgain, match="for implicit TLS, write ftpis://"):
            await get(server, timeout=timedelta(seconds=0.2))
        monkeypatch.setattr(over_ftp, "IMPLICIT_TLS_PORT", server.port)
        assert await get(server) == CONTENT


@pytest.mark.parametrize(("scheme", "reason"), [("ftps", "offers no TLS"), ("ftpis", "ftps://")])
async def test_tls_is_never_given_up(get, tmp_path, scheme, reason):
    with ftp_server(tmp_path) as server:
        server.scheme = scheme
        with pytest.raises(Failed, match=reason):
            await get(server)
    assert not any(line.startswith(("USER", "PASS")) for line in server.received)


async def test_an_old_server_serves_but_cannot_meet_max_age(get, tmp_path):
    class Quirks:
        banner, encoding = "Grüß Gott", "latin-1"
        masquerade_address = "127.0.0.2"
        proto_cmds = FTPHandler.proto_cmds.copy()
        del proto_cmds["EPSV"], proto_cmds["SIZE"], proto_cmds["MDTM"]

    with ftp_server(tmp_path, quirks=Quirks) as server:
        assert await get(server) == CONTENT
        with pytest.raises(Failed, match="gives no time for the file"):
            await get(server, max_age=timedelta(days=1))


@pytest.mark.parametrize("command", ["PASS", "SIZE", "RETR"])
async def test_a_4xx_may_pass(get, tmp_path, command):
    quirks = type("Quirks", (), {f"ftp_{command}": lambda self, _: self.respond("421 Too busy")})
    with (
        ftp_server(tmp_path, quirks=quirks) as server,
        pytest.raises(TryAgain, match="FTP 421: Too busy"),
    ):
        await get(server)


async def test_a_password_may_hold_anything_and_is_never_echoed(get, tmp_path):
    class Quirks:
        def handle_auth_failed(self, message, password):
            self.respond(f"530 {password} is wrong")

    with ftp_server(tmp_path, password="pä@ss:/ #%41", quirks=Quirks) as server:
        assert await get(server) == CONTENT
        with pytest.raises(Unauthorized, match=r"FTP 530: \[secret\] is wrong"):
            await get(server, password="sésame")
