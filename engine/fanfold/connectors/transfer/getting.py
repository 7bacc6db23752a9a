"""Getting a file in a step of one's own workflow."""

import base64
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path

from yarl import URL

from fanfold.connectors.http import Http, Reply, Request
from fanfold.connectors.transfer.protocols import SCHEMES, Downloaded, transfer
from fanfold.connectors.transfer.terms import DEADLINE, FILE_BYTES, Terms
from fanfold.outcomes import Failed
from fanfold.templates.address import quoted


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
    request = _request(url, user, password, dict(headers or {}))
    terms = Terms(
        host=str(request.url.origin()),
        timeout=timeout.total_seconds(),
        max_age=max_age,
        host_key=host_key,
        private_key=private_key,
        deadline=deadline,
        max_bytes=max_bytes,
    )
    async with Http() as http:

        async def exchange(request: Request, limit: int, host: str | None) -> Reply:
            return await http.exchange(
                request, host=host or terms.host, timeout=terms.timeout, limit=limit
            )

        return await transfer(request, Path(target), terms, exchange)


def _request(text: str, user: str | None, password: str | None, headers: dict[str, str]) -> Request:
    url = _url(text)
    login = user or url.user or "", password or url.password or ""
    if any(login) and not any(name.lower() == "authorization" for name in headers):
        headers["Authorization"] = f"Basic {base64.b64encode(':'.join(login).encode()).decode()}"
    # Nothing marks the caller's secrets, so whatever could be one stays out of reasons.
    possible = [login[1], url.raw_query_string, *headers.values()]
    secrets = {str(index): secret for index, secret in enumerate(possible) if secret}
    return Request(
        "GET", url.with_user(None), headers, None, secrets, login if any(login) else None
    )


def _url(text: str) -> URL:
    try:
        origin, exact = URL(text.strip()).origin(), URL(quoted(text.strip()), encoded=True)
        (origin.raw_host or "").encode("idna")
        if origin.scheme in SCHEMES and origin.raw_host:
            return exact.with_scheme(origin.scheme).with_host(origin.raw_host)
    except ValueError:
        pass
    raise Failed(f"the URL must name a host after {' or '.join(f'{it}://' for it in SCHEMES)}")
