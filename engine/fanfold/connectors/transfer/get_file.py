"""Getting a file in a step of one's own workflow."""

from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path

from fanfold.connectors.http.exchange import HttpPool, Reply, Request
from fanfold.connectors.http.plain_request import plain_request
from fanfold.connectors.transfer.options import DEADLINE, FILE_BYTES, TransferOptions
from fanfold.connectors.transfer.protocols import SCHEMES, Downloaded, transfer


async def get_file(
    url: str,
    target: Path | str,
    *,
    user: str | None = None,
    password: str | None = None,
    headers: Mapping[str, str] | None = None,
    host_key: str | None = None,
    private_key: str | None = None,
    max_age: timedelta | None = None,
    timeout: timedelta = timedelta(seconds=30),
    deadline: timedelta = DEADLINE,
    max_bytes: int = FILE_BYTES,
) -> Downloaded:
    """Download a whole file, or raise `TryAgain` or `Failed` and leave `target` as it was.

    `timeout` bounds each silence, and `deadline` the whole transfer.
    """
    request = plain_request(url, SCHEMES, headers, user, password)
    options = TransferOptions(
        host=str(request.url.origin()),
        timeout=timeout.total_seconds(),
        max_age=max_age,
        host_key=host_key,
        private_key=private_key,
        deadline=deadline,
        max_bytes=max_bytes,
    )
    async with HttpPool() as http:

        async def exchange(request: Request, limit: int, host: str | None) -> Reply:
            return await http.exchange(
                request, host=host or options.host, timeout=options.timeout, limit=limit
            )

        return await transfer(request, Path(target), options, exchange)
