"""One try at a transfer, by the protocol that its URL names."""

import asyncio
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from fanfold.connectors.http.exchange import Request
from fanfold.connectors.http.fetching import Exchange
from fanfold.connectors.http.urls import WEB
from fanfold.connectors.transfer import over_http
from fanfold.connectors.transfer.options import Requirements, spelled
from fanfold.connectors.transfer.partial_file import Arrival
from fanfold.outcomes import TryAgain

SCHEMES = (*WEB, "ftp", "ftps", "ftpis", "sftp")


class Downloaded(Struct, frozen=True):
    path: str
    size: int
    modified: datetime | None
    """When the server says that the file was last changed."""


async def transfer(
    request: Request, target: Path, terms: Requirements, exchange: Exchange
) -> Downloaded:
    with Arrival(target, terms) as arrival:
        try:
            async with asyncio.timeout(terms.deadline.total_seconds()):
                await _receive(request, arrival, terms, exchange)
        except TimeoutError:
            raise TryAgain(f"the transfer took longer than {spelled(terms.deadline)}") from None
        await arrival.keep()
    return Downloaded(str(target), arrival.size, arrival.stated.modified)


async def _receive(
    request: Request, arrival: Arrival, terms: Requirements, exchange: Exchange
) -> None:
    # Imported at first use, since most processes never need these libraries.
    if request.url.scheme in WEB:
        await over_http.receive(request, arrival, terms, exchange)
    elif request.url.scheme == "sftp":
        from fanfold.connectors.transfer import over_sftp

        await over_sftp.receive(request, arrival, terms)
    else:
        from fanfold.connectors.transfer import over_ftp

        await over_ftp.receive(request, arrival, terms)
