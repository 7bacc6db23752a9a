"""Delivery: a document is composed once, and every attempt sends those bytes."""

import asyncio
from datetime import timedelta
from typing import Any, Protocol

from fanfold.connectors.http.exchange import Disconnected, Request
from fanfold.connectors.http.verdict import Verdict
from fanfold_contracts.engine.limits import REPLY_BYTES
from fanfold_contracts.engine.policies import Rate
from fanfold_contracts.engine.retry import Retry
from fanfold_jobs.calls.document import Document
from fanfold_jobs.calls.endpoint import Endpoint
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.deliveries.email.delivery import MailDelivery
from fanfold_jobs.deliveries.python import PythonDelivery
from fanfold_jobs.jobfile.definition import IDEMPOTENCY_HEADER, Deliver
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.scope import Scope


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

    def legible(self, document: Any) -> tuple[str | None, str | None]:
        """The content type and the text that a person is shown in the document's place."""


class HttpDelivery:
    def __init__(self, deliver: Deliver, endpoint: Endpoint, scope: Scope) -> None:
        idempotent = deliver.idempotent
        self.retry = deliver.call.retry
        self.slot = endpoint.slot
        self.rate = endpoint.rate
        self.secrets = endpoint.secrets
        self.concurrency = deliver.call.concurrency
        self.remembered = idempotent.remembered if idempotent else None
        self._endpoint = endpoint
        self._header = idempotent.header if idempotent else IDEMPOTENCY_HEADER
        # The standard header is a structured field; vendors' own take the bare key.
        quoted = self._header.lower() == IDEMPOTENCY_HEADER.lower()
        if idempotent and idempotent.quoted is not None:
            quoted = idempotent.quoted
        self._quote = '"' if quoted else ""
        own = (name for name in deliver.call.headers if name.lower() == self._header.lower())
        self._own_header = next(own, None)
        self._reuse = deliver.reuse
        self._runs_without_reuse: set[str] = set()
        self._verdict = Verdict(deliver.reply, scope.at("reply"), idempotent=bool(idempotent))

    def compose(self, variables: Variables, key: str) -> Document:
        self._endpoint.check(variables)
        return Document.of(self._endpoint.body, variables, key)

    def check(self, variables: Variables) -> None:
        self._endpoint.request(variables, None, None)

    async def send(self, document: Document, variables: Variables) -> str | None:
        body = None if document.body is None else document.body.encode()
        request = self._endpoint.request(variables, body, document.content_type)
        self._add_key(request, document.key)
        run_id = variables["run"]["id"]
        request.reuse = self._reuse and run_id not in self._runs_without_reuse
        try:
            reply = await self._endpoint.exchange(request, REPLY_BYTES)
        except Disconnected as doubt:
            # A receiver that deduplicates is simply called again, which costs less.
            if self.remembered or not request.reuse:
                raise
            self._runs_without_reuse.add(run_id)
            raise Disconnected(
                f"{doubt}; if it closes idle connections, set deliver.reuse = false"
            ) from None
        return self._verdict.judge(reply, request, variables)

    def _add_key(self, request: Request, key: str) -> None:
        if self._own_header is None:
            request.headers[self._header] = f"{self._quote}{key}{self._quote}"
        elif not request.headers[self._own_header]:
            del request.headers[self._own_header]

    def legible(self, document: Document) -> tuple[str | None, str | None]:
        return document.content_type, document.body


def delivery_of(job_name: str, deliver: Deliver, scope: Scope, pools: Pools) -> Delivery:
    if deliver.call.python:
        return PythonDelivery(job_name, deliver, scope, pools)
    if deliver.email:
        return MailDelivery(job_name, deliver, scope, pools)
    return HttpDelivery(deliver, Endpoint(job_name, deliver.call, scope, pools), scope)
