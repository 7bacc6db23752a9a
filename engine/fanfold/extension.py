"""What Fanfold's own jobs get from the engine, beyond what users get. It is not public."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Concatenate, ParamSpec, Protocol, TypeVar

from aio_pika import Connection
from msgspec import json

from fanfold.base.loops import Tasks
from fanfold.broker.connection import connected
from fanfold.client import Client
from fanfold.runtime.permits import Permits
from fanfold.settings import Settings
from fanfold.workflows.app import App
from fanfold.workflows.approval import ApprovalWait, Ask
from fanfold.workflows.context import Context
from fanfold_contracts.engine.approvals import Decision
from fanfold_store.control.hooks import Hooks
from fanfold_store.db.transaction import Transaction

P = ParamSpec("P")
T = TypeVar("T")


class TransactionRunner(Protocol):
    async def __call__(
        self,
        work: Callable[Concatenate[Transaction, P], Awaitable[T]],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T: ...


def transaction_runner(client: Client) -> TransactionRunner:
    """Runs `work(tx, …)` in the store. A service's client waits out an outage."""
    return client._run


def set_hooks(app: App, hooks: Hooks) -> None:
    app._hooks = hooks


def broker_connection(settings: Settings) -> AbstractAsyncContextManager[Connection]:
    return connected(settings._required_broker_url, settings.namespace)


@asynccontextmanager
async def permits(client: Client) -> AsyncIterator[Permits]:
    """For calls that keep to a rate outside any step."""
    tasks = Tasks()
    try:
        yield Permits(client._store, tasks)
    finally:
        await tasks.cancel()


async def approval(ctx: Context, name: str, ask: Ask | None, approve_on_timeout: bool) -> Decision:
    """Like `ctx.approval`, but `ask` makes the question when it is due, or finds it needless.

    Without `ask`, wait for the root's approval of this name.
    """
    execution, entry = ctx._execution, f"approval {name}"
    recorded = execution.journal.entries.get(entry)
    # Release 0.1.0 recorded the bare decision, where a wait now records its winner.
    if recorded and recorded.value.startswith(b'{"approved"'):
        return json.decode(recorded.value, type=Decision)
    return await ApprovalWait(execution, entry, name, ask, approve_on_timeout)
