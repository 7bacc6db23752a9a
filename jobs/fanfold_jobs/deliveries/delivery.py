"""Delivery: a document is composed once, and every attempt sends those bytes."""

import asyncio
from datetime import timedelta
from typing import Any, Protocol

from fanfold_contracts.engine.policies import Rate
from fanfold_contracts.engine.retry import Retry
from fanfold_jobs.templates.program import Variables


class Delivery(Protocol):
    """Each kind has its own type of document."""

    retry: Retry
    slot: asyncio.Semaphore
    rate: Rate
    secrets: list[str]
    concurrency: int
    remembered: timedelta | None

    def compose(self, variables: Variables, key: str) -> Any:
        """Raises Failed."""

    def check(self, variables: Variables) -> None:
        """Raise what `send` would before it connects. It needs the true secrets."""

    async def send(self, document: Any, variables: Variables) -> str | None:
        """One try. Returns the receiver's id, or raises one of the four outcomes."""

    def readable(self, document: Any) -> tuple[str | None, str | None]:
        """The content type and the text that a person is shown in the document's place."""
