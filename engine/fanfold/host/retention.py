"""Deleting a service's instances once they are past its app's retention."""

from datetime import timedelta

from fanfold_store.cleanup import retention
from fanfold_store.db.store import Store

RETENTION_SECONDS = 30


async def apply_retention(store: Store, service: str, age: timedelta) -> None:
    """Any number of replicas may do so at once."""
    while True:
        more = await store.run(retention.delete_ended, service, age)
        if long_lived := await store.run(retention.take_long_lived, service, age):
            while await store.run(retention.trim, long_lived):
                pass
        elif not more:
            return
