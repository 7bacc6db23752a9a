"""A file from an FTP server, in the clear or over TLS."""

import asyncio
import re
import socket
import ssl
from contextlib import ExitStack, suppress
from datetime import UTC, datetime

import aioftp
from aioftp.common import SSLSessionBoundContext

from fanfold.base import transports
from fanfold.connectors.http.exchange import Request
from fanfold.connectors.redaction import redactor_of
from fanfold.connectors.transfer.busy import says_busy
from fanfold.connectors.transfer.network import connected, connecting
from fanfold.connectors.transfer.options import TransferOptions
from fanfold.connectors.transfer.partial_file import PartialFile, Stat
from fanfold.connectors.transfer.remote_path import RemotePath
from fanfold.outcomes import Failed, TryAgain, Unauthorized
from fanfold_contracts.engine.limits import KIB

IMPLICIT_TLS_PORT = 990

_BLOCK = 256 * KIB
# A firewall that drops packets makes EPSV's port time out, and the server must still be waiting.
_EPSV_SECONDS = 10
# One character a byte, so that names go out as they are and no server's language fails to decode.
_WIRE = "latin-1"

_DataConnection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class _NoDataConnection(TryAgain):
    pass


async def receive(request: Request, partial_file: PartialFile, options: TransferOptions) -> None:
    session = _Session(request, options)
    try:
        with connected(options):
            await session.connect()
            await session.log_in()
            stated = await session.stat()
            if options.max_age and stated.modified is None:
                await session.check_readable()
            partial_file.expect(stated)
            await session.retrieve(partial_file)
            partial_file.confirm(await session.stat())
            await session.quit()
    except aioftp.StatusCodeError as refusal:
        raise session.outcome(refusal, Failed, f"{options.host} refused") from None
    except (ValueError, IndexError):
        raise Failed(f"the answer from {options.host} is not valid FTP") from None
    finally:
        session.close()


def _keep_alive(control: asyncio.StreamWriter) -> None:
    """The control connection is idle during a long transfer, and a firewall would forget it."""
    connection = control.get_extra_info("socket")
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if hasattr(socket, "TCP_KEEPIDLE"):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)


class _Session:
    def __init__(self, request: Request, options: TransferOptions) -> None:
        self._url, self._options = request.url, options
        self._path = RemotePath(request)
        self._name = self._path.raw.removeprefix(b"/").decode(_WIRE)
        self._login = request.login or ("anonymous", "anonymous@")
        password = request.login and request.login[1]
        self._redactor = redactor_of(request.secrets | ({"": password} if password else {}))
        self._client = aioftp.Client(
            socket_timeout=options.timeout, connection_timeout=options.timeout, encoding=_WIRE
        )
        self._tls: ssl.SSLContext | None = None

    async def connect(self) -> None:
        scheme, client = self._url.scheme, self._client
        port = self._url.explicit_port or (IMPLICIT_TLS_PORT if scheme == "ftpis" else 21)
        hint = ""
        if scheme != "ftp":
            self._tls = await asyncio.to_thread(ssl.create_default_context)
            if scheme == "ftpis" or port == IMPLICIT_TLS_PORT:
                client.ssl, hint = self._tls, " (for AUTH TLS, write ftps://)"
            else:
                hint = " (for implicit TLS, write ftpis://)"
        with connecting(self._options, hint):
            await client.connect(self._url.raw_host or "", port)
        _keep_alive(client.stream.writer)
        if self._tls and not client.ssl:
            try:
                with connecting(self._options):
                    await client.command("AUTH TLS", "234")
                    await self._start_tls(client.stream.writer, self._tls)
            except aioftp.StatusCodeError as refusal:
                raise self.outcome(refusal, Failed, f"{self._options.host} offers no TLS") from None

    async def log_in(self) -> None:
        user, password = (part.encode(errors="surrogateescape") for part in self._login)
        try:
            await self._client.login(user.decode(_WIRE), password.decode(_WIRE))
        except aioftp.StatusCodeError as refusal:
            what = f"{self._options.host} refused the login"
            raise self.outcome(refusal, Unauthorized, what) from None
        if self._tls:
            await self._client.command("PBSZ 0", "200")
            await self._client.command("PROT P", "200")
        if not self._name.isascii():
            await self._ask("OPTS UTF8 ON")
        await self._client.command("TYPE I", "200")

    async def stat(self) -> Stat:
        size = re.match(r"[0-9]+", await self._ask(f"SIZE {self._name}") or "")
        stamp = await self._ask(f"MDTM {self._name}") or ""
        modified = None
        with suppress(ValueError):
            modified = datetime.strptime(stamp[:14], "%Y%m%d%H%M%S").replace(tzinfo=UTC)
        return Stat(int(size[0]) if size else None, modified)

    async def check_readable(self) -> None:
        """A file that is missing has no time either, and that is the better reason to give."""
        _, writer = await self._begin_retrieval()
        transports.abort(writer.transport)

    async def retrieve(self, partial_file: PartialFile) -> None:
        """Not aioftp's download, whose TLS handshake precedes RETR: most servers await RETR."""
        reader, writer = await self._begin_retrieval()
        try:
            if self._tls:
                control = self._client.stream.writer.get_extra_info("ssl_object")
                resuming = SSLSessionBoundContext(
                    ssl.PROTOCOL_TLS_CLIENT, context=self._tls, session=control.session
                )
                await self._start_tls(writer, resuming)
            while data := await asyncio.wait_for(reader.read(_BLOCK), self._options.timeout):
                await partial_file.write(data)
            writer.close()
            await self._client.command(None, "2xx", "1xx")
        finally:
            transports.abort(writer.transport)

    async def quit(self) -> None:
        """A courtesy, so no answer is awaited."""
        with suppress(OSError):
            await self._client.command("QUIT")

    def close(self) -> None:
        with suppress(ConnectionError):
            transports.abort(self._client.stream.writer.transport)

    def outcome(
        self, refusal: aioftp.StatusCodeError, lasting: type[Failed], what: str
    ) -> Exception:
        code = refusal.received_codes[-1]
        if not code.isdigit():
            return Failed(f"the answer from {self._options.host} is not valid FTP")
        words = " ".join(line.lstrip("- ") for line in refusal.info)
        said = f"FTP {code}: {self._redactor.excerpt(words.encode(_WIRE).decode(errors='replace'))}"
        if code.matches("4xx") or says_busy(words, self._name):
            return TryAgain(said)
        return lasting(f"{what}: {said}")

    async def _begin_retrieval(self) -> _DataConnection:
        """By EPSV, or else by PASV: some firewalls open only the port that they saw PASV name."""
        trouble = None
        try:
            code, lines = await self._client.command("EPSV", ("2xx", "425", "5xx"))
            if code == "425":
                raise _NoDataConnection(f"{self._options.host} has no data port free")
            if code.matches("2xx"):
                _, port = self._client.parse_epsv_response(lines[-1])
                return await self._ask_for_file(port, min(self._options.timeout, _EPSV_SECONDS))
        except _NoDataConnection as error:
            trouble = error
        except (ValueError, IndexError):
            pass
        try:
            _, lines = await self._client.command("PASV", "227")
        except aioftp.StatusCodeError as refusal:
            raise trouble or refusal from None
        _, port = self._client.parse_pasv_response(lines[-1])
        return await self._ask_for_file(port, self._options.timeout)

    async def _ask_for_file(self, port: int, timeout: float) -> _DataConnection:
        """At the server that we are talking to, whichever address it names."""
        address = self._client.stream.writer.get_extra_info("peername")[0]
        unreachable = f"cannot connect to the data port {port} of {self._options.host}"
        try:
            async with asyncio.timeout(timeout):
                reader, writer = await asyncio.open_connection(address, port, limit=_BLOCK)
        except (OSError, OverflowError):
            raise _NoDataConnection(unreachable) from None
        with ExitStack() as on_failure:
            on_failure.callback(transports.abort, writer.transport)
            try:
                await self._client.command(f"RETR {self._name}", "1xx")
            except aioftp.StatusCodeError as refusal:
                outcome = self.outcome(refusal, Failed, f"cannot read {self._path.shown}")
                if refusal.received_codes[-1] == "425":
                    raise _NoDataConnection(f"{unreachable}: {outcome}") from None
                if isinstance(outcome, Failed) and await self._ask(f"CWD {self._name}") is not None:
                    outcome = self._path.is_a_folder()
                raise outcome from None
            on_failure.pop_all()
        return reader, writer

    async def _start_tls(self, writer: asyncio.StreamWriter, context: ssl.SSLContext) -> None:
        async with asyncio.timeout(self._options.timeout):
            await writer.start_tls(context, server_hostname=self._url.raw_host)

    async def _ask(self, command: str) -> str | None:
        """The answer to a command that a server need not know or allow."""
        code, lines = await self._client.command(command, ("2xx", "5xx"))
        return lines[-1].strip() if code.matches("2xx") else None
