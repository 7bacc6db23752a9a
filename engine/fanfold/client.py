"""Starting and watching instances from any program."""

import asyncio
from secrets import token_hex
from typing import Self, TypeVar, cast

from fanfold.outcomes import error_for
from fanfold.settings import Settings
from fanfold.workflows import values
from fanfold_contracts.errors import UsageError
from fanfold_contracts.ids import derive_id
from fanfold_contracts.limits import RECORD_BYTES
from fanfold_contracts.owners import Owner
from fanfold_contracts.signatures import Signature
from fanfold_contracts.states import Outcome
from fanfold_store import instances, owners, schema
from fanfold_store.store import Store

T = TypeVar("T")

POLL_SECONDS = 0.1


class Client:
    """Use it with `async with`. It needs only the store, and raises `FanfoldError` without it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._store = Store(settings.database_url, settings.namespace, connections=4)
        self._run = self._store.run

    @classmethod
    def _of_host(cls, settings: Settings, store: Store) -> Self:
        """A service's client shares its store, and waits out an outage as the service does."""
        client = cls.__new__(cls)
        client.settings, client._store, client._run = settings, store, store.persist
        return client

    async def __aenter__(self) -> Self:
        try:
            await self._store.run(schema.check)
        except BaseException:
            await self._store.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._store.close()

    async def start(
        self, workflow: Signature[object], argument: object = None, *, key: str | None = None
    ) -> str:
        """Return the new instance's id. The same key gives the same instance."""
        instance_id = derive_id(workflow.service, workflow.name, key or token_hex(12))
        encoded = values.encode(argument, "The input", RECORD_BYTES)
        await self._run(
            instances.create_root, instance_id, workflow.service, workflow.name, encoded
        )
        return instance_id

    async def result(self, workflow: Signature[T], instance_id: str) -> T:
        """Wait for the instance to end, and return its result or raise its error."""
        while (found := await self._run(instances.standing, instance_id)) and not found.ended:
            await asyncio.sleep(POLL_SECONDS)
        if found is None:
            raise UsageError(f"There is no instance {instance_id!r}.")
        if found.state != Outcome.COMPLETED:
            raise error_for(found.state, found.error or "")
        decoder = values.decoder_for(workflow.result)
        return cast(T, values.decode(decoder, found.result or b"null", "The result"))

    async def owners(self) -> list[Owner]:
        return await self._run(owners.every)


async def migrate(settings: Settings) -> None:
    """Create the schema or bring it up to date. Any number of processes may do so at once."""
    store = Store(settings.database_url, settings.namespace, connections=1)
    try:
        await schema.migrate(store)
    finally:
        await store.close()
