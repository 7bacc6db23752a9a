"""Play the three systems, as plain AMQP clients: send a CSV's changes, and take the updates.

Usage: python systems.py changes.csv
"""

import asyncio
import csv
import json
import os
import sys
from functools import partial
from pathlib import Path
from uuid import uuid4

import aio_pika

NAMESPACE = os.environ.get("FANFOLD_NAMESPACE", "fanfold")
SYSTEMS = ("crm", "shop", "billing")


def turn(conversation, reply_to=None, **content):
    return aio_pika.Message(
        json.dumps(content).encode(),
        type="fanfold.dialog",
        correlation_id=conversation,
        reply_to=reply_to,
        delivery_mode=aio_pika.DeliveryMode.PERSISTENT,
    )


async def take_update(channel, system, copies, message):
    """An update can come twice, and those of two conversations in either order."""
    said = json.loads(message.body)
    if customer := said.get("body"):
        if customer["version"] > copies.get(customer["id"], {"version": 0})["version"]:
            copies[customer["id"]] = customer
            print(f"{system} now has {customer}")
        answer = turn(message.correlation_id, sequence=said["sequence"], body="taken")
        await channel.default_exchange.publish(answer, message.reply_to)
    await message.ack()


async def converse(channel, system, changes):
    """Send a greeting, the changes and an end, then print the hub's receipts in their order."""
    exchange = await channel.get_exchange(NAMESPACE)
    receipts = await channel.declare_queue(exclusive=True)
    conversation = f"{system}:{uuid4()}"
    contents = [{"body": body} for body in ({"system": system}, *changes)] + [{"end": True}]
    for sequence, content in enumerate(contents, start=1):
        said = turn(conversation, receipts.name, workflow="changes", sequence=sequence, **content)
        await exchange.publish(said, "hub")

    heard, expected = {}, 1
    async with receipts.iterator(no_ack=True) as messages:
        async for message in messages:
            said = json.loads(message.body)
            heard[said.get("sequence", expected)] = said
            while said := heard.get(expected):
                if "body" not in said:
                    print(f"{system} is done: {said.get('error', 'the hub has said goodbye')}")
                    return
                print(f"{system} got the receipt {said['body']}")
                expected += 1


async def main(rows):
    async with await aio_pika.connect(os.environ["FANFOLD_BROKER_URL"]) as connection:
        channel = await connection.channel()
        for system in SYSTEMS:
            queue = await channel.declare_queue(f"{NAMESPACE}.systems.{system}", durable=True)
            await queue.consume(partial(take_update, channel, system, {}))
        changes = {}
        for row in rows:
            changes.setdefault(row.pop("system"), []).append(row)
        await asyncio.gather(*(converse(channel, *each) for each in changes.items()))


if __name__ == "__main__":
    with Path(sys.argv[1]).open(encoding="utf-8-sig", newline="") as file:
        asyncio.run(main(list(csv.DictReader(file))))
