"""A delivery that is an HTTP request."""

from fanfold.connectors.http.exchange import IDEMPOTENCY_HEADER, Disconnected, Request
from fanfold_contracts.engine.limits import REPLY_BYTES
from fanfold_jobs.calls.document import Document
from fanfold_jobs.calls.endpoint import Endpoint
from fanfold_jobs.deliveries.reply_judge import ReplyJudge
from fanfold_jobs.jobfile.definition import Deliver
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.scope import Scope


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
        self._verdict = ReplyJudge(deliver.reply, scope.at("reply"), idempotent=bool(idempotent))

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

    def readable(self, document: Document) -> tuple[str | None, str | None]:
        return document.content_type, document.body
