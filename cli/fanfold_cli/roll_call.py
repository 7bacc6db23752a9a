"""Saying, while a command waits, what keeps the replicas from working on its run."""

import time

from fanfold_cli.display.output import note

SECONDS = 3


class _ReplicaWarnings:
    def __init__(self) -> None:
        self._said: list[str] = []
        self._due = time.monotonic()

    def postpone(self) -> None:
        self._due = time.monotonic() + SECONDS

    def take(self, warnings: list[str]) -> None:
        if time.monotonic() < self._due:
            return
        self.postpone()
        for warning in warnings:
            if warning not in self._said:
                note(warning)
        if self._said and not warnings:
            note("Every service has a live replica now, and none reports trouble.")
        self._said = warnings
