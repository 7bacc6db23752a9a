"""A delivery that is a function."""

from uuid import UUID

from msgspec import Raw

from fanfold.outcomes import OutcomeUnknown
from fanfold_contracts.engine.reasons import storable
from fanfold_jobs.calls.body import Body
from fanfold_jobs.calls.document import Document
from fanfold_jobs.calls.function import Function
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.jobfile.definition import Deliver
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.scope import Scope


class PythonDelivery:
    def __init__(self, job_name: str, deliver: Deliver, scope: Scope, pools: Pools) -> None:
        call = deliver.call
        self.function = Function(job_name, call, scope, pools, "document", "key")
        self.retry, self.concurrency = call.retry, call.concurrency
        self.slot, self.rate = self.function.slot, self.function.rate
        self.secrets: list[str] = []
        self.remembered = deliver.idempotent.remembered if deliver.idempotent else None
        self._body = Body.of(call, scope)

    def compose(self, variables: Variables, key: str) -> Document:
        return Document.of(self._body, variables, key)

    def check(self, variables: Variables) -> None:
        self.function.args(variables)

    async def send(self, document: Document, variables: Variables) -> str | None:
        function, body = self.function, document.body
        is_json = body is not None and document.content_type == "application/json"
        given = Raw(body or "") if is_json else body
        arguments = await function.arguments(variables, document=given, key=document.key)
        answer = await function.call(arguments, OutcomeUnknown)
        if answer is False:
            raise OutcomeUnknown(
                f"{function.key}: {function.name} returned False; to refuse, raise fanfold.Failed"
            )
        is_an_id = isinstance(answer, str | int | UUID) and answer is not True
        return storable(str(answer)) if is_an_id else None

    def readable(self, document: Document) -> tuple[str | None, str | None]:
        return document.content_type, document.body
