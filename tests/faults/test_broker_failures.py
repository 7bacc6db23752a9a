"""Whatever the AMQP library raises for a connection that has gone is an outage, and no bug."""

import asyncio
from contextlib import nullcontext

import pytest

from fanfold.broker.connection import connected, ignoring_failures
from fanfold_contracts.engine.errors import Unavailable
from tests.harness.proxy import Proxy


async def call_while_it_closes(broker_url, reason, around_the_call=nullcontext):
    proxy = Proxy(broker_url)
    async with proxy.serving(), connected(proxy.url, "test") as connection:
        proxy.black_hole()
        closing = asyncio.create_task(connection.transport.connection.close(reason))
        try:
            with around_the_call():
                await connection.channel()
        finally:
            proxy.cut()
            await closing


@pytest.mark.parametrize("reason", [None, asyncio.CancelledError, ConnectionResetError()])
async def test_a_call_that_is_open_when_its_connection_closes(deployment, reason):
    url = deployment.settings.broker_url
    with pytest.raises(Unavailable, match="Cannot use RabbitMQ"):
        await call_while_it_closes(url, reason)
    await call_while_it_closes(url, reason, ignoring_failures)


async def test_neither_a_bug_nor_a_cancel_is_taken_for_an_outage(deployment):
    async def connected_while(call):
        async with connected(deployment.settings.broker_url, "test"):
            with ignoring_failures():
                call()
                await asyncio.Event().wait()

    with pytest.raises(ZeroDivisionError):
        await connected_while(lambda: 1 / 0)
    with pytest.raises(asyncio.CancelledError):
        await asyncio.create_task(connected_while(lambda: asyncio.current_task().cancel()))
