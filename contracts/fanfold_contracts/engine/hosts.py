"""A server's URL that lists several hosts, such as `amqp://user:password@one:5672,two:5672/`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

_PARTS = re.compile(r"([^/?#]*//(?:[^/?#]*@)?)([^/?#]*)(.*)", re.DOTALL)


def urls_by_host(url: str) -> list[str]:
    """The same URL once for each of its hosts."""
    if not (parts := _PARTS.fullmatch(url)):
        return [url]
    before, hosts, after = parts.groups()
    return [before + host + after for host in hosts.split(",")]


class Hosts:
    """The order in which to try a server's hosts: as listed, with those that failed last."""

    def __init__(self, urls: list[str]) -> None:
        self.urls = urls

    @contextmanager
    def trying(self, url: str) -> Iterator[None]:
        """A cancel counts as a failure, or a caller that gives up sooner than a silent host's
        timeout would never get past that host."""
        try:
            yield
        except BaseException:
            self.urls = sorted(self.urls, key=lambda each: each == url)
            raise
