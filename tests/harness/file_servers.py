"""FTP and SFTP servers on loopback, each serving a folder to one user."""

import logging
import threading
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import asyncssh
from OpenSSL import SSL
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler, TLS_FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer

USER, PASSWORD = "partner", "correct-horse"

# Without a handler, pyftpdlib installs one of its own that writes to stderr.
logging.getLogger("pyftpdlib").addHandler(logging.NullHandler())


@dataclass
class FileServer:
    scheme: str
    user: str
    password: str
    port: int = 0
    host_key: str | None = None
    """The fingerprint of an SFTP server's first key."""
    received: list[str] = field(default_factory=list)
    """An FTP server's commands, or the users who tried to log in to an SFTP server."""

    @property
    def url(self):
        return f"{self.scheme}://127.0.0.1:{self.port}"

    @property
    def url_with_login(self):
        login = f"{quote(self.user, safe='')}:{quote(self.password, safe='')}"
        return self.url.replace("//", f"//{login}@")


class _ImplicitTls(TLS_FTPHandler):
    def handle(self):
        self.secure_connection(self.ssl_context)

    def handle_ssl_established(self):
        super().handle()


@contextmanager
def ftp_server(
    folder, *, user=USER, password=PASSWORD, scheme="ftp", authority=None, quirks=object
):
    """Served from a thread. For `ftps` and `ftpis`, `authority` is a `trustme.CA`.

    `quirks` is a class whose attributes replace those of pyftpdlib's handler.
    """
    served = FileServer(scheme, user, password)
    base = {"ftp": FTPHandler, "ftps": TLS_FTPHandler, "ftpis": _ImplicitTls}[scheme]

    class Handler(*([] if quirks is object else [quirks]), base):
        authorizer = DummyAuthorizer()
        auth_failed_timeout = 0
        tls_control_required = tls_data_required = True
        ssl_context = authority and _tls_context(authority)

        def pre_process_command(self, line, cmd, arg):
            served.received.append(line)
            super().pre_process_command(line, cmd, arg)

    Handler.authorizer.add_user(user, password, str(folder))
    server = FTPServer(("127.0.0.1", 0), Handler, ioloop=IOLoop())
    served.port, stopping = server.address[1], threading.Event()

    def serve():
        while not stopping.is_set():
            server.ioloop.loop(timeout=0.01, blocking=False)
        server.close_all()

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield served
    finally:
        stopping.set()
        thread.join()


def _tls_context(authority):
    context = SSL.Context(SSL.TLS_SERVER_METHOD)
    context.set_session_id(b"ftp")
    with authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.tempfile() as pem:
        context.use_certificate_chain_file(pem)
        context.use_privatekey_file(pem)
    return context


@asynccontextmanager
async def sftp_server(
    folder,
    *,
    user=USER,
    password=PASSWORD,
    host_keys=(),
    client_key=None,
    files=asyncssh.SFTPServer,
    quirks=object,
):
    """Served from the running loop. `files` may be a subclass of asyncssh's with quirks.

    `quirks` is a class whose methods replace those of asyncssh's `SSHServer`. They are asked for
    a session only if `files` is None.
    """
    host_keys = list(host_keys) or [asyncssh.generate_private_key("ssh-ed25519")]
    served = FileServer("sftp", user, password, host_key=host_keys[0].get_fingerprint())
    connections = []

    class Gate(asyncssh.SSHServer):
        def connection_made(self, connection):
            self.connection = connection
            connections.append(connection)

        def begin_auth(self, username):
            served.received.append(username)
            return True

        def password_auth_supported(self):
            return True

        def validate_password(self, *login):
            return login == (user, password)

        def public_key_auth_supported(self):
            return client_key is not None

        def validate_public_key(self, username, key):
            return (username, key.public_data) == (user, client_key.public_data)

    async with asyncssh.listen(
        "127.0.0.1",
        0,
        server_factory=Gate if quirks is object else type("Quirky", (quirks, Gate), {}),
        server_host_keys=host_keys,
        sftp_factory=files and (lambda channel: files(channel, chroot=bytes(Path(folder)))),
        gss_host=None,
    ) as listener:
        served.port = listener.get_port()
        try:
            yield served
        finally:
            for connection in connections:
                connection.abort()
