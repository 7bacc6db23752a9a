"""A file from an SFTP server."""

import asyncio
from collections import deque
from datetime import UTC, datetime

import asyncssh
from asyncssh.constants import FILEXFER_TYPE_DIRECTORY

from fanfold.connectors.http import Request
from fanfold.connectors.redaction import redactor_of
from fanfold.connectors.transfer.arrival import UNKNOWN, Arrival, Stat
from fanfold.connectors.transfer.network import connected, cut_off
from fanfold.connectors.transfer.remote_path import RemotePath
from fanfold.connectors.transfer.ssh import log_in
from fanfold.connectors.transfer.terms import Terms
from fanfold.outcomes import Failed, TryAgain
from fanfold_contracts.limits import KIB

# The largest read that every server must serve, and as many as fill a distant link.
_BLOCK, _READS_IN_FLIGHT = 32 * KIB, 64


async def receive(request: Request, arrival: Arrival, terms: Terms) -> None:
    path = RemotePath(request)
    try:
        connection = await log_in(request, terms)
        try:
            with connected(terms):
                await _read(connection, path, arrival, terms.timeout)
        finally:
            connection.abort()
    except (asyncssh.SFTPNoSuchFile, asyncssh.SFTPNoSuchPath):
        raise Failed(f"there is no file {path.shown} on {terms.host}") from None
    except asyncssh.SFTPPermissionDenied:
        raise Failed(f"cannot read {path.shown}: permission denied") from None
    except asyncssh.SFTPFailure as failure:
        said = redactor_of(request.secrets).excerpt(failure.reason)
        raise TryAgain(f"cannot read {path.shown}: {said}") from None
    except asyncssh.ChannelOpenError:
        raise Failed(f"{terms.host} allows this user no SFTP") from None
    except (asyncssh.Error, EOFError):
        raise cut_off(terms) from None


async def _read(
    connection: asyncssh.SSHClientConnection, path: RemotePath, arrival: Arrival, timeout: float
) -> None:
    name = path.raw.removeprefix(b"/~/")
    sftp = await asyncio.wait_for(connection.start_sftp_client(), timeout)
    attributes = await asyncio.wait_for(sftp.stat(name), timeout)
    if attributes.type == FILEXFER_TYPE_DIRECTORY:
        raise path.is_a_folder()
    arrival.expect(_stat(attributes))
    file = await asyncio.wait_for(sftp.open(name, "rb", block_size=0), timeout)
    await _copy(file, arrival, timeout)
    try:
        afterwards = _stat(await asyncio.wait_for(sftp.stat(name), timeout))
    except asyncssh.SFTPNoSuchFile:
        afterwards = UNKNOWN
    arrival.confirm(afterwards)
    await asyncio.wait_for(file.close(), timeout)


def _stat(attributes: asyncssh.SFTPAttrs) -> Stat:
    seconds = attributes.mtime
    return Stat(attributes.size, datetime.fromtimestamp(seconds, UTC) if seconds else None)


async def _copy(file: asyncssh.SFTPClientFile, arrival: Arrival, timeout: float) -> None:
    """Not asyncssh's own copy, which cannot tell a silent server from a slow one."""
    reads: deque[asyncio.Task[bytes]] = deque()
    offset, stated = 0, arrival.stated.size or 0
    try:
        while True:
            while not reads or (len(reads) < _READS_IN_FLIGHT and offset < stated):
                reads.append(asyncio.create_task(_block(file, offset)))
                offset += _BLOCK
            block = await asyncio.wait_for(reads.popleft(), timeout)
            await arrival.write(block)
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
