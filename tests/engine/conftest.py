import pytest

from tests.engine import desk


@pytest.fixture
def diary(tmp_path):
    return str(tmp_path / "diary")


@pytest.fixture
def call(deployment):
    async def start_and_wait(workflow, argument):
        instance_id = await deployment.client.start(workflow, argument)
        return await deployment.client.result(workflow, instance_id)

    return start_and_wait


@pytest.fixture
def world():
    made = desk.World()
    desk.app.provide(desk.World, lambda: made)
    return made


@pytest.fixture
async def client(deployment, world):
    """A client of another program's, while this process hosts the desk."""
    async with deployment.running(desk.app):
        yield deployment.client
