"""One try at a transfer, by the protocol that its URL names."""

import asyncio
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from fanfold.connectors.http.exchange import Request
from fanfold.connectors.http.fetching import Exchange
from fanfold.connectors.http.urls import WEB
from fanfold.connectors.transfer import over_http
from fanfold.connectors.transfer.options import TransferOptions, format_duration
from fanfold.connectors.transfer.partial_file import PartialFile
from fanfold.outcomes import TryAgain

SCHEMES = (*WEB, "ftp", "ftps", "ftpis", "sftp")


class Downloaded(Struct, frozen=True):
    path: str
    size: int
    modified: datetime | None
    """When the server says that the file was last changed."""


async def transfer(
    request: Request, target: Path, options: TransferOptions, exchange: Exchange
) -> Downloaded:
    with PartialFile(target, options) as partial_file:
        try:
            async with asyncio.timeout(options.deadline.total_seconds()):
                await _receive(request, partial_file, options, exchange)
        except TimeoutError:
            raise TryAgain(
                f"the transfer took longer than {format_duration(options.deadline)}"
            ) from None
        await partial_file.keep()
    return Downloaded(str(target), partial_file.size, partial_file.stated.modified)


async def _receive(
    request: Request, partial_file: PartialFile, options: TransferOptions, exchange: Exchange
) -> None:
    # Imported at first use, since most processes never need these libraries.
    if request.url.scheme in WEB:
        await over_http.receive(request, partial_file, options, exchange)
    elif request.url.scheme == "sftp":
        from fanfold.connectors.transfer import over_sftp

        await over_sftp.receive(request, partial_file, options)
    else:
        from fanfold.connectors.transfer import over_ftp

        await over_ftp.receive(request, partial_file, options)
