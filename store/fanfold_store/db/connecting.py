"""Connecting to PostgreSQL by a URL, for the store and for a user's own database."""

import random
import socket
from collections.abc import Awaitable, Callable
from itertools import cycle
from typing import Any, TypeAlias
from urllib.parse import quote, urlencode, urlsplit

import asyncpg
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from fanfold_contracts.engine import tls
from fanfold_contracts.engine.errors import Unavailable
from fanfold_contracts.engine.hosts import Hosts, urls_by_host
from fanfold_store.db import failures
from fanfold_store.db.failures import FAILURES
from fanfold_store.db.url_options import Options, WrongOption

Connection: TypeAlias = "asyncpg.Connection[asyncpg.Record]"

CONNECT_SECONDS = 5
_PASSWORD_ADVICE = "in a password, write @ as %40, / as %2F, ? as %3F and # as %23"


class ServerAddress:
    """A URL's hosts and options. A URL that cannot work raises `WrongOption`."""

    def __init__(self, url: str, *, writes: bool = False, seconds: float = CONNECT_SECONDS) -> None:
        """`seconds` is the wait for a URL's only host, unless it has a `connect_timeout`."""
        base, _, query = url.partition("://")[2].partition("?")
        self.options = options = Options(query)
        urls = _urls_by_host(f"postgresql://{base}", options.for_driver)
        if options.shuffles_hosts:
            random.shuffle(urls)
        self._hosts = Hosts(urls)
        self.place = ",".join(map(_place_of, urls))
        self.seconds = options.connect_seconds or (CONNECT_SECONDS if urls[1:] else seconds)
        self._targets = [options.target or ("read-write" if writes and urls[1:] else None)]
        if options.target == "prefer-standby" and urls[1:]:
            self._targets = ["standby", "any"]

    async def connect(self, *, prepares: bool, **arguments: Any) -> Connection:
        """Try each host in turn. `Unavailable` has the last host's failure as its cause."""
        troubles: dict[str, str] = {}
        for target in self._targets:
            for url in self._hosts.urls:
                try:
                    with self._hosts.trying(url):
                        return await self._connect_to(url, target, prepares, arguments)
                except FAILURES as failure:
                    last, troubles[_place_of(url)] = failure, self.explain(failure)
        listed = "; ".join(f"at {place}: {words}" for place, words in troubles.items())
        raise Unavailable(f"Cannot use PostgreSQL {listed}.") from last

    def explain(self, failure: BaseException) -> str:
        """Why a host could not be connected to."""
        words = failures.words_of(failure)
        # A missing file is otherwise the server's Unix socket.
        names_files = any(name.startswith("ssl") for name in self.options.for_driver)
        if names_files or not isinstance(failure, FileNotFoundError):
            words = tls.trouble(failure) or words
        if self.options.wants_binding and words.startswith(tls.NOT_TRUSTED):
            return (
                f"{words}; channel_binding=require is met by verifying the certificate,"
                " so use the host name that it has, and name a private authority in sslrootcert="
            )
        if isinstance(failure, asyncpg.UndefinedObjectError):
            return f"{words}; take it out of the URL"
        return words

    async def _connect_to(
        self, url: str, target: Any, prepares: bool, arguments: dict[str, Any]
    ) -> Connection:
        try:
            connection: Connection = await asyncpg.connect(
                f"{url}?{urlencode(self.options.for_driver)}",
                timeout=self.seconds,
                ssl=self.options.system_tls(),
                target_session_attrs=target,
                # With no cache, asyncpg names no statement, not even those that look up types.
                statement_cache_size=100 if prepares else 0,
                **arguments,
            )
        except asyncpg.ClientConfigurationError as problem:
            raise WrongOption(failures.words_of(problem)) from None
        except OSError:
            # A certificate's error is a ValueError too.
            raise
        except ValueError:
            raise WrongOption(_PASSWORD_ADVICE) from None
        except asyncpg.TargetServerAttributeNotMatched:
            raise ConnectionError(
                f"it is not {target or 'the kind of server that is wanted'}"
            ) from None
        try:
            # asyncpg offers no public way to its socket.
            sock = connection._transport.get_extra_info("socket")  # type: ignore[attr-defined]  # noqa: SLF001
            if sock.family != socket.AF_UNIX:
                for option in self.options.socket_options:
                    sock.setsockopt(*option)
        except BaseException:
            connection.terminate()
            raise
        return connection


def engine_for(
    connect: Callable[[], Awaitable[Connection]], *, prepares: bool, **options: Any
) -> AsyncEngine:
    def adapted() -> Any:
        """SQLAlchemy keeps prepared statements too, and `async_creator` cannot turn that off."""
        return engine.dialect.loaded_dbapi.connect(
            async_creator_fn=connect, prepared_statement_cache_size=100 if prepares else 0
        )

    engine = create_async_engine(
        "postgresql+asyncpg://", creator=adapted, hide_parameters=True, **options
    )
    return engine


async def is_pooled(connection: Connection) -> bool:
    """A pooler greets its client with a process id of its own making.

    To wait for an error would not do: every process numbers its statements from one, so on a
    shared connection it could run another's statement with its own values.
    """
    same = f"SELECT WHERE pg_backend_pid() = {connection.get_server_pid()}"
    return await connection.execute(same, timeout=CONNECT_SECONDS) == "SELECT 0"


def _urls_by_host(url: str, options: dict[str, str]) -> list[str]:
    """libpq also takes the list of hosts from the query, as `host=one,two&port=5432,5433`."""
    if "," not in options.get("host", "") or urlsplit(url).hostname:
        return urls_by_host(url)
    hosts, ports = options.pop("host").split(","), options.pop("port", "").split(",")
    if len(ports) not in (1, len(hosts)):
        raise WrongOption("give one port, or one for each host")
    parts = urlsplit(url)
    places = (f"{quote(host, safe='[]:')}:{port}" for host, port in zip(hosts, cycle(ports)))
    return [f"postgresql://{parts.netloc}{place.rstrip(':')}{parts.path}" for place in places]


def _place_of(url: str) -> str:
    try:
        parts = urlsplit(url)
        # asyncpg would look up what follows the first @ as a host, and that is half a password.
        if parts.netloc.count("@") > 1 or parts.port == 0:
            raise ValueError
    except ValueError:
        raise WrongOption(_PASSWORD_ADVICE) from None
    return parts.netloc.rpartition("@")[2] or "its default address"
