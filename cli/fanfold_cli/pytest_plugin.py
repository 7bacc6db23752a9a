"""The `fanfold_client` fixture. Every pytest run imports this, so it imports the rest on use."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import TYPE_CHECKING, TypeVar

import pytest

if TYPE_CHECKING:
    from fanfold import Settings
    from fanfold.testing import TestClient

T = TypeVar("T")


@pytest.fixture
def fanfold_client(
    _fanfold_servers: Settings,
) -> Iterator[Callable[..., AbstractAsyncContextManager[TestClient]]]:
    """`async with fanfold_client(*apps, resources={}) as client` hosts the apps in this process.

    All the blocks of one test share a namespace, which is removed after it.
    """
    from fanfold.testing.namespace import Namespace

    with _entered(Namespace(_fanfold_servers)) as namespace:
        yield namespace.host


@pytest.fixture(scope="session")
def _fanfold_servers() -> Iterator[Settings]:
    from fanfold_cli.connection import servers

    with _entered(servers(broker=True, create=True)) as settings:
        yield settings


@contextmanager
def _entered(block: AbstractAsyncContextManager[T]) -> Iterator[T]:
    """In a thread, so that the test may get its own event loop from any plugin, or from none."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as thread:
        runner = asyncio.Runner()
        try:
            value = thread.submit(runner.run, block.__aenter__()).result()
            try:
                yield value
            finally:
                thread.submit(runner.run, block.__aexit__(None, None, None)).result()
        finally:
            thread.submit(runner.close).result()
