"""Saying when a service that a run needs has no live replica."""

import time

from fanfold import Client
from fanfold_cli.output import note
from fanfold_cli.replica import SERVICES

SECONDS = 3


class RollCall:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._missing: list[str] = []
        self._due = time.monotonic()

    def postpone(self) -> None:
        self._due = time.monotonic() + SECONDS

    async def take(self) -> None:
        if time.monotonic() < self._due:
            return
        self.postpone()
        live = {owner.service for owner in await self._client.owners() if owner.alive}
        missing = [service for service in SERVICES if service not in live]
        if missing and missing != self._missing:
            note(
                f"No live replica of: {', '.join(missing)}. The run waits for `fanfold up` or"
                " `fanfold serve`, or for the same `fanfold run` if that began it."
            )
        elif self._missing and not missing:
            note("Every service has a live replica now.")
        self._missing = missing
