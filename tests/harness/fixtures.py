"""The fixtures that end-to-end tests share."""

import pytest

from fanfold import Settings
from tests.harness.deployment import Deployment
from tests.harness.outside import Outside


@pytest.fixture
async def deployment(servers, tmp_path):
    async with Deployment(
        servers.database_url, servers.broker_url, tmp_path, forks=True
    ).open() as opened:
        yield opened


@pytest.fixture
async def outside():
    async with Outside().serving() as serving:
        yield serving


@pytest.fixture(scope="session")
def _fanfold_servers(servers):
    """Has the product's `fanfold_client` use the suite's servers."""
    return Settings(database_url=servers.database_url, broker_url=servers.broker_url)
