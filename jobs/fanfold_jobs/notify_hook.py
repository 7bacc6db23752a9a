"""The `[notify]` call. Telling someone twice beats not telling them, so a doubt is TryAgain."""

from typing import Any

from fanfold.base import exact_json
from fanfold.connectors.http.exchange import IDEMPOTENCY_HEADER, described
from fanfold.connectors.http.throttling import is_temporary_refusal, try_again
from fanfold.outcomes import Failed, OutcomeUnknown, TryAgain
from fanfold_contracts.engine.limits import REPLY_BYTES
from fanfold_contracts.jobs.notices import Notice
from fanfold_jobs.calls.document import Document
from fanfold_jobs.calls.endpoint import Endpoint
from fanfold_jobs.jobfile.definition import Notify

NOTICE_FIELDS = (*Notice.__struct_fields__, "text", "summary")


class NotifyHook:
    def __init__(self, notify: Notify, endpoint: Endpoint) -> None:
        self.events = notify.events
        self.retry = notify.call.retry
        self.slot = endpoint.slot
        self.rate = endpoint.rate
        self._endpoint = endpoint

    def compose(self, notice: dict[str, Any], key: str) -> Document:
        """Raises Failed."""
        if body := self._endpoint.body:
            return Document(key, body.content_type, body.render({"notice": notice}).decode())
        return Document(key, "application/json", exact_json.dumps(notice).decode())

    async def send(self, document: Document, notice: dict[str, Any]) -> None:
        """One try. Raises TryAgain or Failed."""
        body = (document.body or "").encode()
        request = self._endpoint.request({"notice": notice}, body, document.content_type)
        request.headers[IDEMPOTENCY_HEADER] = f'"{document.key}"'
        try:
            reply = await self._endpoint.exchange(request, REPLY_BYTES)
        except OutcomeUnknown as doubt:
            raise TryAgain(str(doubt)) from None
        if is_temporary_refusal(reply) or reply.status == 409 or reply.status >= 500:
            raise try_again(reply, described(reply, request))
        if not (reply.ok or reply.status == 303):
            raise Failed(described(reply, request))
