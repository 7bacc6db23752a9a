"""Sharing commits: flush at once when idle, and gather the next batch while one is in flight."""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from time import monotonic
from typing import Any, Generic, TypeVar

from fanfold_contracts.engine.limits import MIB
from fanfold_contracts.engine.reasons import describe
from fanfold_store.control.committed import Committed
from fanfold_store.db.store import Refused, StatementTimedOut, Store

log = logging.getLogger(__name__)

Request = TypeVar("Request")
Answer = TypeVar("Answer")

MAX_REQUESTS = 1000
MAX_BYTES = 8 * MIB
MAX_REST_SECONDS = 0.05


class Ticket(Generic[Request, Answer]):
    """A request's place in a batch. Until it is `taken`, the request may still be added to."""

    __slots__ = ("_follow", "_waiters", "answer", "done", "refusal", "request", "taken")

    def __init__(self, request: Request, follow: Follow[Request, Answer] | None) -> None:
        self.request = request
        self.taken = False
        self.done = False
        self.answer: Answer | None = None
        self.refusal: Refused | None = None
        self._follow = follow
        self._waiters: tuple[asyncio.Future[None], ...] = ()

    def wait(self) -> asyncio.Future[None]:
        waiter = asyncio.get_running_loop().create_future()
        if self.done:
            waiter.set_result(None)
        else:
            self._waiters += (waiter,)
        return waiter

    def close(self, answer: Answer | None, refusal: Refused | None = None) -> None:
        self.done, self.answer, self.refusal = True, answer, refusal
        follow, self._follow = self._follow, None
        if follow:
            follow(self)
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)


Follow = Callable[[Ticket[Request, Answer]], None]


class GroupCommit(Generic[Request, Answer]):
    """Commits queued requests in batches, one at a time, by `write(tx, requests, *extra)`."""

    def __init__(
        self,
        name: str,
        store: Store,
        write: Callable[..., Awaitable[Committed[Answer]]],
        extra: tuple[object, ...],
        follow: Callable[[Committed[Any]], None],
        weigh: Callable[[Request], int] = lambda _: 0,
        rest: float = 0,
    ) -> None:
        """Unless a batch was full, the next gathers for `rest` times as long as that one took."""
        self.name = name
        self._rest = rest
        self._store = store
        self._write, self._extra = write, extra
        self._follow = follow
        self._weigh = weigh
        self._waiting: deque[Ticket[Request, Answer]] = deque()
        self._wanted = asyncio.Event()
        self.busy_since: float | None = None

    def submit(
        self, request: Request, then: Follow[Request, Answer] | None = None
    ) -> Ticket[Request, Answer]:
        ticket = Ticket(request, then)
        self._waiting.append(ticket)
        self._wanted.set()
        return ticket

    async def run(self) -> None:
        while True:
            await self._wanted.wait()
            batch: list[Ticket[Request, Answer]] = []
            weight = 0
            while self._waiting and len(batch) < MAX_REQUESTS and weight < MAX_BYTES:
                batch.append(ticket := self._waiting.popleft())
                ticket.taken = True
                weight += self._weigh(ticket.request)
            if not self._waiting:
                self._wanted.clear()
            began = monotonic()
            await self._commit(batch)
            self.busy_since = None
            if self._rest and weight < MAX_BYTES:
                await asyncio.sleep(min(self._rest * (monotonic() - began), MAX_REST_SECONDS))

    async def _commit(self, batch: Sequence[Ticket[Request, Answer]]) -> None:
        """An outage is waited out. Any other failure is narrowed down to the request at fault."""
        self.busy_since = monotonic()
        try:
            committed = await self._store.run_until_committed(
                self._write, [each.request for each in batch], *self._extra
            )
        except Exception as error:
            if len(batch) > 1 and isinstance(error, StatementTimedOut):
                # Halving would sit out the timeout again at every level.
                for ticket in batch:
                    await self._commit([ticket])
            elif len(batch) > 1:
                await self._commit(batch[: len(batch) // 2])
                await self._commit(batch[len(batch) // 2 :])
            elif isinstance(error, Refused):
                batch[0].close(None, error)
            else:
                log.exception("A write failed.")
                batch[0].close(None, Refused(f"It could not be stored: {describe(error)}"))
        else:
            self._follow(committed)
            for ticket, answer in zip(batch, committed.answers, strict=True):
                ticket.close(answer)
