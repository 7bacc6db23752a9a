"""The PostgreSQL and RabbitMQ that a test run shares."""

import asyncio
import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from fanfold_cli.local.servers import LocalServers

pytest_plugins = ["tests.harness.fixtures"]

HOME = pytest.StashKey[Path]()
URL_VARIABLES = ("FANFOLD_DATABASE_URL", "FANFOLD_BROKER_URL")
NAMED_URLS = [os.environ.get(variable) for variable in URL_VARIABLES]


@dataclass(frozen=True)
class Servers:
    database_url: str = field(repr=False)
    broker_url: str = field(repr=False)


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        config.stash[HOME] = Path(config.workerinput["fanfold_home"])
    else:
        home = config.stash[HOME] = Path(tempfile.mkdtemp(prefix="fanfold-tests-"))
        config.add_cleanup(lambda: shutil.rmtree(home))


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    """Give xdist's workers one home, so that they share its servers."""
    node.workerinput["fanfold_home"] = str(node.config.stash[HOME])


@pytest.fixture(scope="session")
def servers(pytestconfig):
    if all(NAMED_URLS):
        yield Servers(*NAMED_URLS)
        return
    if any(NAMED_URLS):
        pytest.exit(f"Set both {' and '.join(URL_VARIABLES)}, or neither.", returncode=2)
    local = LocalServers(pytestconfig.stash[HOME])
    # Another thread, so that the tests' own event loop is left as it is.
    with ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(asyncio.run, local.start()).result()
            yield Servers(local.postgres.url, local.rabbitmq.url)
        finally:
            thread.submit(asyncio.run, local.stop()).result()
