"""A plain AMQP client's view of a deployment."""

import json
from contextlib import asynccontextmanager

import aio_pika

from tests.harness.waiting import until


async def publish(deployment, service, body, **properties):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    async with deployment.channel() as channel:
        exchange = await channel.get_exchange(deployment.namespace)
        await exchange.publish(aio_pika.Message(body, **properties), service)


@asynccontextmanager
async def reply_queue(deployment):
    """A queue's name, and the list that its messages arrive in."""
    arrived = []

    async def keep(message):
        arrived.append(message)

    async with deployment.channel() as channel:
        queue = await channel.declare_queue(exclusive=True)
        await queue.consume(keep, no_ack=True)
        yield queue.name, arrived


async def answer(arrived, correlation_id):
    [message] = await until(lambda: [it for it in arrived if it.correlation_id == correlation_id])
    return json.loads(message.body)
