"""What the Dockerfile makes, as nearly as can be had without a container engine."""

import os
import shutil
import subprocess
import sys

from uv import find_uv_bin

from tests.harness.replicas import ROOT


def instructions(name):
    lines = (ROOT / "Dockerfile").read_text().replace("\\\n", "").splitlines()
    return [line.split()[1:] for line in lines if line.startswith(f"{name} ")]


def build(folder):
    """Install a wheel of the files that it copies in a new venv, and return its variables."""
    source, venv = folder / "source", folder / "venv"
    source.mkdir()
    for *names, target in instructions("COPY"):
        for name in names if not names[0].startswith("--from") else []:
            copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
            copy(ROOT / name, source / target)

    def uv(*arguments):
        subprocess.run([find_uv_bin(), "--quiet", *arguments], cwd=source, check=True)

    uv("build", "--wheel", "--python", sys.executable)
    uv("venv", "--python", sys.executable, venv)
    [wheel] = source.glob("dist/*.whl")
    [[*_, wanted]] = instructions("RUN")
    extras = wanted.strip('".')
    uv("pip", "install", "--python", venv, "--constraint", "constraints.txt", f"{wheel}{extras}")
    shutil.rmtree(source)
    variables = dict(pair.split("=", 1) for [pair] in instructions("ENV"))
    [[_, _, installed]] = [each for each in instructions("COPY") if each[0].startswith("--from")]
    path = variables["PATH"].replace(installed, str(venv)).replace("$PATH", os.defpath)
    return variables | {"PATH": path}
