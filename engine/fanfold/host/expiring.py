"""Deleting a service's instances once they are past its app's retention."""

from datetime import timedelta

from fanfold_store import expiry
from fanfold_store.store import Store

EXPIRY_SECONDS = 30


async def expire(store: Store, service: str, retention: timedelta) -> None:
    """Any number of replicas may do so at once."""
    while True:
        more = await store.run(expiry.delete_ended, service, retention)
        if endless := await store.run(expiry.take_endless, service, retention):
            while await store.run(expiry.trim, endless):
                pass
        elif not more:
            return
