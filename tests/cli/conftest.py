import secrets
import shutil
import threading

import pytest

from tests.cli.forked import AsyncCommand
from tests.cli.processes import Command
from tests.cli.receiver import Receiver


@pytest.fixture
def private(tmp_path):
    """The command with no URL set."""
    command = Command(tmp_path)
    command.environment["FANFOLD_LEASE"] = "3s"
    yield command
    command.close()
    shutil.rmtree(command.home, ignore_errors=True)


@pytest.fixture
def named(private, servers):
    """The command on the test run's servers, in a namespace of its own."""
    settings = {
        "FANFOLD_DATABASE_URL": servers.database_url,
        "FANFOLD_BROKER_URL": servers.broker_url,
        "FANFOLD_NAMESPACE": f"cli_{secrets.token_hex(4)}",
    }
    private.environment.update(settings)
    return private


@pytest.fixture
def fanfold(deployment):
    """The command in the deployment's namespace."""
    return AsyncCommand(deployment.environment)


@pytest.fixture
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.answering.set()
        server.shutdown()


@pytest.fixture
def job(tmp_path, receiver):
    path = tmp_path / "letters.toml"
    path.write_text(receiver.job)
    return path
