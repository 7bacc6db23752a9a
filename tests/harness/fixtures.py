"""The fixtures that end-to-end tests share."""

import pytest

from tests.harness.deployment import Deployment
from tests.harness.outside import Outside


@pytest.fixture
async def deployment(servers, tmp_path):
    async with Deployment(servers.database_url, servers.broker_url, tmp_path).open() as opened:
        yield opened


@pytest.fixture
async def outside():
    async with Outside().serving() as serving:
        yield serving
