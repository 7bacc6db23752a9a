"""The proxy for a URL, by `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`."""

from ipaddress import ip_address
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from yarl import URL


class Proxies:
    """Read once: aiohttp's `trust_env` would read them, and `.netrc`, in a thread at each call."""

    def __init__(self) -> None:
        self._named = getproxies_environment()

    def of(self, url: URL) -> str | None:
        if (proxy := self._named.get(url.scheme)) is None or _is_loopback(url.raw_host or ""):
            return None
        if proxy_bypass_environment(f"{url.raw_host}:{url.port}", self._named):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.rstrip(".").rpartition(".")[2].lower() == "localhost"
