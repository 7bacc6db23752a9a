"""Who an SFTP server is, and who we are to it."""

import re
from itertools import count

import asyncssh
import pytest

from fanfold import Failed, TryAgain, Unauthorized
from fanfold.connectors.transfer.get_file import get_file
from tests.harness.file_servers import USER, sftp_server

FIRST, SECOND, STRANGER, OURS = (
    asyncssh.generate_private_key(kind)
    for kind in ("ssh-ed25519", "ecdsa-sha2-nistp256", "ssh-ed25519", "ssh-ed25519")
)


def line_of(key):
    return key.export_public_key().decode().strip()


@pytest.fixture
async def server(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".ssh").mkdir()
    (tmp_path / "list.csv").write_text("id")
    async with sftp_server(tmp_path, host_keys=[FIRST, SECOND], client_key=OURS) as server:
        yield server


@pytest.fixture
def get(server, tmp_path):
    async def content(url=server.url_with_login, **options):
        await get_file(f"{url}/~/list.csv", tmp_path / "got", **options)
        return (tmp_path / "got").read_text()

    return content


@pytest.mark.parametrize("key", [FIRST, SECOND], ids=["first", "second"])
async def test_any_of_the_server_s_keys_is_known_in_any_usual_form(get, key):
    for form in (
        f" {key.get_fingerprint()}= ",
        f"256 {key.get_fingerprint()} root@files (ED25519)",
        f"{line_of(key)} root@files",
        f"# files:22 SSH-2.0\r\n|1|c2FsdA==|aGFzaA== {line_of(key)}\r\n",
        f"{STRANGER.get_fingerprint()}\n[files]:2222 {line_of(key)}",
    ):
        assert await get(host_key=form) == "id"


@pytest.mark.parametrize(
    "host_key",
    [None, STRANGER.get_fingerprint(), line_of(STRANGER), "#"],
    ids=["none", "fingerprint", "line", "comment"],
)
async def test_an_unknown_server_gets_no_login_and_its_fingerprint_is_shown(get, server, host_key):
    with pytest.raises(Failed, match=re.escape(f'host_key = "{FIRST.get_fingerprint()}"')):
        await get(host_key=host_key)
    assert server.received == []


@pytest.mark.parametrize(
    "host_key", ["yes", FIRST.get_fingerprint("md5"), "SHA256:short"], ids=count()
)
async def test_a_host_key_that_is_none_is_refused(get, host_key):
    with pytest.raises(Failed, match="host_key must be a fingerprint"):
        await get(host_key=host_key)


async def test_known_hosts_stands_in_for_host_key(get, server, tmp_path):
    known_hosts = tmp_path / ".ssh" / "known_hosts"
    line = f"[127.0.0.1]:{server.port} {line_of(SECOND)}\n"
    known_hosts.write_text(line)
    assert await get() == "id"
    with pytest.raises(Failed, match="is not the one in host_key"):
        await get(host_key=STRANGER.get_fingerprint())
    for text in (f"{line}@revoked {line}", f"elsewhere {line_of(FIRST)}\n"):
        known_hosts.write_text(text)
        with pytest.raises(Failed, match=r"is not in ~/\.ssh/known_hosts"):
            await get()


async def test_only_the_private_key_that_is_given_is_used(get, server, tmp_path):
    OURS.write_private_key(tmp_path / ".ssh" / "id_ed25519")
    (tmp_path / ".ssh" / "config").write_text("Hostname 127.0.0.2\n")
    given = {"url": server.url, "user": USER, "host_key": server.host_key}
    text = OURS.export_private_key().decode()
    for saved in (text, text.strip().replace("\n", "\r\n")):
        assert await get(**given, private_key=saved) == "id"
    for other in (None, STRANGER.export_private_key().decode()):
        with pytest.raises(Unauthorized):
            await get(**given, private_key=other)
    for unfit in (line_of(OURS), OURS.export_private_key("pkcs8-pem", "phrase").decode()):
        with pytest.raises(Failed, match="private key with no passphrase"):
            await get(**given, private_key=unfit)


async def test_the_user_is_never_guessed(get, server):
    with pytest.raises(Failed, match="SFTP needs a user"):
        await get(server.url, host_key=server.host_key)


async def get_from(folder, **quirks):
    (folder / "list.csv").write_text("id")
    async with sftp_server(folder, **quirks) as server:
        url = f"{server.url_with_login}/list.csv"
        await get_file(url, folder / "got", host_key=server.host_key)


@pytest.mark.parametrize(
    ("code", "words", "outcome"),
    [
        (asyncssh.OPEN_RESOURCE_SHORTAGE, "No room", TryAgain),
        (asyncssh.OPEN_CONNECT_FAILED, "open failed", TryAgain),
        (asyncssh.OPEN_ADMINISTRATIVELY_PROHIBITED, "Too many sessions", TryAgain),
        (asyncssh.OPEN_ADMINISTRATIVELY_PROHIBITED, "Not for you", Failed),
    ],
)
async def test_a_session_that_is_refused_for_want_of_room_may_pass(tmp_path, code, words, outcome):
    class Quirks:
        def session_requested(self):
            raise asyncssh.ChannelOpenError(code, words)

    with pytest.raises(outcome, match=words):
        await get_from(tmp_path, quirks=Quirks, files=None)


@pytest.mark.parametrize(
    "code", [asyncssh.DISC_TOO_MANY_CONNECTIONS, asyncssh.DISC_NO_MORE_AUTH_METHODS_AVAILABLE]
)
async def test_a_full_server_may_pass_and_is_quoted(tmp_path, code):
    class Quirks:
        def validate_password(self, *_):
            self.connection.disconnect(code, "Too many connections for this user")

    with pytest.raises(TryAgain, match="Too many connections"):
        await get_from(tmp_path, quirks=Quirks)


@pytest.mark.parametrize("refusal", [asyncssh.SFTPLockConflict, asyncssh.SFTPPermissionDenied])
async def test_a_file_that_another_process_holds_may_pass(tmp_path, refusal):
    class Files(asyncssh.SFTPServer):
        def open(self, *_):
            raise refusal("The file is being used by another process")

    with pytest.raises(TryAgain, match="another process"):
        await get_from(tmp_path, files=Files)
