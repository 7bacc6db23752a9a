"""The command as a real process, and every process that it starts."""

import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil

from tests.cli import forked


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition was not met in time"
        time.sleep(0.05)
    return value


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def family(pid):
    return psutil.Process(pid).children(recursive=True)


class Background:
    def __init__(self, command, environment, folder):
        folder.mkdir()
        self._out, self._err = folder / "stdout", folder / "stderr"
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen(command, env=environment, stdout=out, stderr=err)

    @property
    def stdout(self):
        return self._out.read_text()

    @property
    def stderr(self):
        return self._err.read_text()

    def until_it_says(self, words):
        until(lambda: words in self.stderr or self.process.poll() is not None)
        assert words in self.stderr, self.stderr

    def service(self, name):
        children = alive(psutil.Process(self.process.pid).children())
        [found] = [child for child in children if name in child.cmdline()]
        return found


class Command:
    """`fanfold` with a home of its own, and no other `FANFOLD_` variable but the cache."""

    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "my home"
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("FANFOLD_") or name == "FANFOLD_CACHE"
        } | {"FANFOLD_HOME": str(self.home)}
        self._started = []

    def line(self, *arguments):
        return [sys.executable, "-m", "fanfold_cli", *map(str, arguments)]

    def __call__(self, *arguments, code=0, **variables):
        return forked.invoke(self.environment | variables, arguments, code)

    def begin(self, *arguments):
        folder = self.folder / f"background-{len(self._started)}"
        self._started.append(Background(self.line(*arguments), self.environment, folder))
        return self._started[-1]

    def close(self):
        for background in self._started:
            if background.process.poll() is None:
                children = family(background.process.pid)
                background.process.kill()
                background.process.wait()
                until(lambda children=children: not alive(children))
