"""The same calls from one bare aiohttp process, 100 at a time, with no broker or store.

Given a mail server's port, it sends each document as an e-mail, over three aiosmtplib connections.
"""

import asyncio
import sys
from functools import partial

import aiohttp
import aiosmtplib
import uvloop

from benchmarks.work import SENDER, document

AT_ONCE = 100
MAIL_CONNECTIONS = 3


async def get(session, url):
    async with session.get(url, raise_for_status=True) as response:
        return await response.json()


async def post(session, url, content):
    async with session.post(url, json=content, raise_for_status=True) as response:
        await response.read()


async def mail(connections, content):
    """As preformatted text, since `EmailMessage` would halve the floor's rate."""
    headers = f"From: {SENDER}\r\nTo: {content['to']}\r\nSubject: Your statement\r\n"
    smtp = await connections.get()
    await smtp.sendmail(SENDER, [content["to"]], f"{headers}\r\n{content['text']}")
    connections.put_nowait(smtp)


async def customers(session, base, order):
    cursor = 0
    while cursor is not None:
        page = await get(session, f"{base}/customers/{order['id']}?from={cursor}")
        cursor = page["next"]
        for customer in page["data"]:
            yield customer


async def send_all(session, base, deliver):
    waiting = asyncio.Queue(2000)

    async def load(orders):
        for order in orders:
            async for customer in customers(session, base, order):
                await waiting.put(customer)

    async def send():
        while True:
            customer = await waiting.get()
            cms = await get(session, f"{base}/cms/{customer['id']}")
            await deliver(document(customer, cms))
            waiting.task_done()

    orders = iter(await get(session, f"{base}/orders"))
    async with asyncio.TaskGroup() as group:
        senders = [group.create_task(send()) for _ in range(AT_ONCE)]
        await asyncio.gather(*(load(orders) for _ in range(20)))
        await waiting.join()
        for sender in senders:
            sender.cancel()


async def on_each_line(work):
    """A contender's process says that it is ready, and again each time it has done the work."""
    print(flush=True)
    while await asyncio.to_thread(sys.stdin.readline):
        await work()
        print(flush=True)


async def main(base, smtp_port=None):
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        deliver = partial(post, session, f"{base}/messages")
        if smtp_port:
            deliver = partial(mail, connections := asyncio.Queue())
            for _ in range(MAIL_CONNECTIONS):
                smtp = aiosmtplib.SMTP(hostname="127.0.0.1", port=int(smtp_port))
                await smtp.connect()
                connections.put_nowait(smtp)
        await on_each_line(lambda: send_all(session, base, deliver))


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
