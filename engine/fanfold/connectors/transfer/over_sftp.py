"""A file from an SFTP server."""

import asyncio
from collections import deque
from datetime import UTC, datetime

import asyncssh
from asyncssh.constants import FILEXFER_TYPE_DIRECTORY

from fanfold.connectors.http.exchange import Request
from fanfold.connectors.redaction import redactor_of
from fanfold.connectors.transfer.busy import says_busy
from fanfold.connectors.transfer.network import connected, cut_off
from fanfold.connectors.transfer.options import TransferOptions
from fanfold.connectors.transfer.partial_file import UNKNOWN, PartialFile, Stat
from fanfold.connectors.transfer.remote_path import RemotePath
from fanfold.connectors.transfer.ssh import log_in
from fanfold.outcomes import Failed, TryAgain
from fanfold_contracts.engine.limits import KIB

# The largest read that every server must serve, and as many as fill a distant link.
_BLOCK, _READS_IN_FLIGHT = 32 * KIB, 64
_MAY_PASS = (asyncssh.SFTPFailure, asyncssh.SFTPLockConflict, asyncssh.SFTPByteRangeLockConflict)
# OpenSSH gives the second when the sessions have run out, and asyncssh when the connection drops.
_NO_SESSION_NOW = (asyncssh.OPEN_RESOURCE_SHORTAGE, asyncssh.OPEN_CONNECT_FAILED)


async def receive(request: Request, partial_file: PartialFile, options: TransferOptions) -> None:
    path = RemotePath(request)
    password = request.login and request.login[1]
    excerpt = redactor_of(request.secrets | ({"": password} if password else {})).excerpt
    try:
        connection = await log_in(request, options)
        try:
            with connected(options):
                await _read(connection, path, partial_file, options.timeout)
        finally:
            connection.abort()
    except (asyncssh.SFTPNoSuchFile, asyncssh.SFTPNoSuchPath):
        raise Failed(f"there is no file {path.shown} on {options.host}") from None
    except asyncssh.SFTPPermissionDenied as refusal:
        if says_busy(refusal.reason, request.url.name):
            raise TryAgain(f"cannot read {path.shown}: {excerpt(refusal.reason)}") from None
        raise Failed(f"cannot read {path.shown}: permission denied") from None
    except _MAY_PASS as failure:
        raise TryAgain(f"cannot read {path.shown}: {excerpt(failure.reason)}") from None
    except asyncssh.ChannelOpenError as refusal:
        said = excerpt(refusal.reason)
        if refusal.code in _NO_SESSION_NOW or says_busy(refusal.reason):
            raise TryAgain(f"{options.host} opened no session: {said}") from None
        raise Failed(f"{options.host} allows this user no SFTP: {said}") from None
    except asyncssh.ConnectionLost:
        raise cut_off(options) from None
    except asyncssh.DisconnectError as farewell:
        raise TryAgain(f"{cut_off(options)}: {excerpt(farewell.reason)}") from None
    except (asyncssh.Error, EOFError):
        raise cut_off(options) from None


async def _read(
    connection: asyncssh.SSHClientConnection,
    path: RemotePath,
    partial_file: PartialFile,
    timeout: float,
) -> None:
    name = path.raw.removeprefix(b"/~/")
    sftp = await asyncio.wait_for(connection.start_sftp_client(), timeout)
    attributes = await asyncio.wait_for(sftp.stat(name), timeout)
    if attributes.type == FILEXFER_TYPE_DIRECTORY:
        raise path.is_a_folder()
    partial_file.expect(_stat(attributes))
    file = await asyncio.wait_for(sftp.open(name, "rb", block_size=0), timeout)
    await _copy(file, partial_file, timeout)
    try:
        afterwards = _stat(await asyncio.wait_for(sftp.stat(name), timeout))
    except asyncssh.SFTPNoSuchFile:
        afterwards = UNKNOWN
    partial_file.confirm(afterwards)
    await asyncio.wait_for(file.close(), timeout)


def _stat(attributes: asyncssh.SFTPAttrs) -> Stat:
    seconds = attributes.mtime
    return Stat(attributes.size, datetime.fromtimestamp(seconds, UTC) if seconds else None)


async def _copy(file: asyncssh.SFTPClientFile, partial_file: PartialFile, timeout: float) -> None:
    """Not asyncssh's own copy, which cannot tell a silent server from a slow one."""
    reads: deque[asyncio.Task[bytes]] = deque()
    offset, stated = 0, partial_file.stated.size or 0
    try:
        while True:
            while not reads or (len(reads) < _READS_IN_FLIGHT and offset < stated):
                reads.append(asyncio.create_task(_block(file, offset)))
                offset += _BLOCK
            block = await asyncio.wait_for(reads.popleft(), timeout)
            await partial_file.write(block)
            if len(block) < _BLOCK:
                return
    finally:
        for read in reads:
            read.cancel()
        await asyncio.gather(*reads, return_exceptions=True)


async def _block(file: asyncssh.SFTPClientFile, offset: int) -> bytes:
    """Short only at the end of the file, though a server may give less than it is asked for."""
    block = b""
    while len(block) < _BLOCK:
        data: bytes = await file.read(_BLOCK - len(block), offset + len(block))
        if not data:
            break
        block += data
    return block
