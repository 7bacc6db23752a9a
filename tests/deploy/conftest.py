"""The programs that check deployment files, and the manifests as they render them."""

import os
import subprocess
from functools import cache

import pytest
import yaml

from tests.harness.programs import installed
from tests.harness.replicas import ROOT

PACKAGES = ("kubernetes-client 1.*", "docker-compose", "actionlint 1.*")


@pytest.fixture(scope="session")
def tool():
    """Runs one of the programs, which are installed from conda-forge on first use."""
    programs = installed(*PACKAGES)

    def run(*command):
        environment = os.environ | {"PATH": f"{programs}:{os.defpath}"}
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
