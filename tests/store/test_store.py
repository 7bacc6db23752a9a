"""What a failure in a transaction is taken for."""

import pytest

from fanfold_contracts.errors import Unavailable
from fanfold_store.store import Store


async def test_any_error_on_a_lost_connection_is_an_outage(servers):
    store = Store(servers.database_url, "unused")

    async def trip(_tx, cut):
        if cut:
            store.drop_connections()
        raise AttributeError("'NoneType' object has no attribute 'close_statement'")

    with pytest.raises(Unavailable, match="the connection was lost"):
        await store.run(trip, cut=True)
    with pytest.raises(AttributeError):
        await store.run(trip, cut=False)
    await store.close()
