"""A request from a URL and headers as a workflow's step gives them."""

from collections.abc import Mapping, Sequence

from yarl import URL

from fanfold.connectors.http.exchange import Request, basic_header
from fanfold.connectors.http.urls import quoted
from fanfold.outcomes import Failed


def plain_request(
    text: str,
    schemes: Sequence[str],
    headers: Mapping[str, str] | None,
    user: str | None = None,
    password: str | None = None,
) -> Request:
    url, headers = _url(text, schemes), dict(headers or {})
    login = user or url.user or "", password or url.password or ""
    if any(login) and not any(name.lower() == "authorization" for name in headers):
        headers["Authorization"] = basic_header(*login)
    # Nothing marks the caller's secrets, so whatever could be one stays out of reasons.
    possible = [login[1], url.raw_query_string, *headers.values()]
    secrets = {str(index): secret for index, secret in enumerate(possible) if secret}
    return Request(
        "GET", url.with_user(None), headers, None, secrets, login if any(login) else None
    )


def _url(text: str, schemes: Sequence[str]) -> URL:
    try:
        origin, exact = URL(text.strip()).origin(), URL(quoted(text.strip()), encoded=True)
        (origin.raw_host or "").encode("idna")
        if origin.scheme in schemes and origin.raw_host:
            return exact.with_scheme(origin.scheme).with_host(origin.raw_host)
    except ValueError:
        pass
    raise Failed(f"the URL must name a host after {' or '.join(f'{it}://' for it in schemes)}")
