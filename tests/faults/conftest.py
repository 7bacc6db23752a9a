import pytest

from tests.harness.stage import staged


@pytest.fixture
async def stage(own_servers, tmp_path):
    async with staged(own_servers, tmp_path) as opened:
        yield opened
