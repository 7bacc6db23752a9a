"""The ways in which FTP servers differ."""

import socket
from datetime import timedelta

import pytest
import trustme
from OpenSSL import SSL
from pyftpdlib.handlers import FTPHandler, TLS_DTPHandler

from fanfold import Failed, TryAgain, Unauthorized
from fanfold.connectors.transfer import over_ftp
from fanfold.connectors.transfer.get_file import get_file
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


def answering(**answers):
    def handler(answer):
        return lambda self, _: self.respond(answer)

    return type("Quirks", (), {f"ftp_{name}": handler(it) for name, it in answers.items()})


@pytest.mark.parametrize(
    ("command", "answer"),
    [
        (
            "PASS",
            "530 Sorry, the maximum number of clients (3) for this user are already connected.",
        ),
        ("PASS", "530 Sorry, the maximum number of allowed clients (9) are already connected."),
        ("USER", "530 Too many users, please try again later."),
        ("PASS", "530 Connection limit reached"),
        (
            "RETR",
            "550 The process cannot access the file because it is being used by another process.",
        ),
        ("RETR", "550 list.csv: Resource temporarily unavailable"),
    ],
)
async def test_a_5xx_that_says_the_server_is_busy_may_pass(get, tmp_path, command, answer):
    with (
        ftp_server(tmp_path, quirks=answering(**{command: answer})) as server,
        pytest.raises(TryAgain, match=f"FTP {answer[:3]}: {answer[4:20]}"),
    ):
        await get(server)


@pytest.mark.parametrize(
    "answer",
    [
        "530 Maximum login attempts exceeded",
        "530 Too many failed logins, try again later",
        "530-At most 5 users; if the server is busy, try again later.\r\n530 Login incorrect.",
    ],
)
async def test_a_wrong_login_is_not_repeated_until_the_account_is_locked(get, tmp_path, answer):
    with ftp_server(tmp_path, quirks=answering(PASS=answer)) as server, pytest.raises(Unauthorized):
        await get(server)


async def test_a_file_s_name_is_not_taken_for_the_server_s_words(tmp_path):
    with (
        ftp_server(tmp_path, quirks=answering(RETR="550 busy.csv: No such file")) as server,
        pytest.raises(Failed, match="No such file"),
    ):
        await get_file(f"{server.url_with_login}/busy.csv", tmp_path / "got")


@pytest.fixture
def closed_port():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield unheard.getsockname()[1]


@pytest.mark.parametrize("answer", ["229 Entering (|||{}|)", "425 No port is free", "229 Ready"])
async def test_pasv_is_tried_when_epsv_leads_nowhere(get, tmp_path, closed_port, answer):
    with ftp_server(tmp_path, quirks=answering(EPSV=answer.format(closed_port))) as server:
        assert await get(server) == CONTENT


async def test_pasv_is_tried_when_something_else_answers_at_epsv_s_port(get, tmp_path):
    class Quirks:
        def ftp_EPSV(self, _):
            self.respond(f"229 Entering (|||{firewall.getsockname()[1]}|)")

        def ftp_RETR(self, file):
            if "PASV" in server.received:
                return super().ftp_RETR(file)
            return self.respond("425 Failed to establish connection.")

    with (
        socket.create_server(("127.0.0.1", 0)) as firewall,
        ftp_server(tmp_path, quirks=Quirks) as server,
    ):
        assert await get(server) == CONTENT


async def test_an_unreachable_port_may_pass_though_the_server_has_no_pasv(
    get, tmp_path, closed_port
):
    quirks = answering(EPSV=f"229 Entering (|||{closed_port}|)", PASV="500 Not over IPv6")
    with (
        ftp_server(tmp_path, quirks=quirks) as server,
        pytest.raises(TryAgain, match=f"data port {closed_port}"),
    ):
        await get(server)
