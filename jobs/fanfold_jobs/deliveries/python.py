"""A delivery that is a function."""

from asyncio import Semaphore
from typing import Annotated
from uuid import UUID

from msgspec import Raw, structs

from fanfold.extension import LookaheadSlots
from fanfold.outcomes import OutcomeUnknown
from fanfold_contracts.engine.reasons import storable
from fanfold_jobs.calls.body import Body, BodyKeys
from fanfold_jobs.calls.document import Document
from fanfold_jobs.calls.file import File
from fanfold_jobs.calls.function import Function, FunctionKeys
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.deliveries.delivery import (
    REMEMBERED,
    Delivery,
    DeliveryTable,
    Remembered,
    idempotent_reader,
)
from fanfold_jobs.keys.table import Placement, Reader, Table, doc
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.scope import Scope


class IdempotencyKey(Table, frozen=True, kw_only=True):
    remembered: Remembered = REMEMBERED


class PythonDeliveryTable(DeliveryTable, frozen=True, kw_only=True, tag="python"):
    chosen_by = ("python",)

    function: Annotated[FunctionKeys, Placement.INLINE]
    document: Annotated[BodyKeys, Placement.INLINE, Reader(without=("form",))] = BodyKeys()
    idempotent: Annotated[
        IdempotencyKey | None,
        idempotent_reader(IdempotencyKey),
        doc("Whether the function drops repeats."),
    ] = None

    def identity(self) -> object:
        return self.function.python, self.function.args, self.idempotent

    def compile(self, scope: Scope, pools: Pools) -> Delivery:
        return PythonDelivery(self, scope, pools)


class PythonDelivery(Delivery):
    def __init__(self, table: PythonDeliveryTable, scope: Scope, pools: Pools) -> None:
        super().__init__(table, scope, pools, LookaheadSlots if table.idempotent else Semaphore)
        self._function = Function(table.function, self.timeout, scope, "document", "key")
        self.functions = [self._function]
        self.remembered = table.idempotent.remembered if table.idempotent else None
        self._body = Body.of(table.document, scope)

    def compose(self, variables: Variables, key: str) -> Document:
        files = [it["base64"] for it in variables.values() if isinstance(it, File)]
        return structs.replace(Document.of(self._body, variables, key), files=files)

    def check(self, variables: Variables) -> None:
        self._function.args(variables)

    async def send(self, document: Document, variables: Variables) -> str | None:
        function, body = self._function, document.body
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

    async def outgoing_text(self, document: Document, variables: Variables) -> str:
        arguments = await self._function.arguments(variables, document=document.body, key="")
        return arguments.decode()

    def destination(self, variables: Variables) -> str:
        return self._function.name
