"""The programs that check deployment files, and the manifests as they render them."""

import fcntl
import hashlib
import os
import subprocess
from functools import cache

import pytest
import yaml

from fanfold_cli.local import paths
from fanfold_cli.processes import child_process
from tests.harness.replicas import ROOT

PACKAGES = ("kubernetes-client 1.*", "docker-compose", "actionlint 1.*")


@pytest.fixture(scope="session")
def tool():
    """Runs one of the programs, which are installed from conda-forge on first use."""
    folder = paths.cache() / "deploy-tools"
    prefix = folder / hashlib.sha256(repr(PACKAGES).encode()).hexdigest()[:8]
    paths.make_folder(folder, 0o755)
    with (folder / "install.lock").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        if not (prefix / ".complete").exists():
            with child_process.spawn(
                "fanfold_cli.local.installer", str(prefix), *PACKAGES
            ) as installer:
                assert installer.wait() == 0
            (prefix / ".complete").touch()

    def run(*command):
        environment = os.environ | {"PATH": f"{prefix / 'bin'}:{os.defpath}"}
        done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="session")
def rendered(tool):
    """Gives the objects of a folder under k8s/, by kind and name."""

    @cache
    def render(folder):
        objects = yaml.safe_load_all(tool("kubectl", "kustomize", f"k8s/{folder}"))
        return {(each["kind"], each["metadata"]["name"]): each for each in objects}

    return render
