import pytest


@pytest.fixture
def diary(tmp_path):
    return str(tmp_path / "diary")


@pytest.fixture
def call(deployment):
    async def start_and_wait(workflow, argument):
        instance_id = await deployment.client.start(workflow, argument)
        return await deployment.client.result(workflow, instance_id)

    return start_and_wait
