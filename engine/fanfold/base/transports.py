"""Dropping a connection."""

from asyncio import WriteTransport
from contextlib import suppress


def abort(transport: WriteTransport) -> None:
    # Early releases of Python 3.11, Debian 12's among them, fail on a TLS transport that is closed.
    with suppress(AttributeError):
        transport.abort()
