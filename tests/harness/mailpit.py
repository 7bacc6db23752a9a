"""A real mailpit on loopback."""

import asyncio
import socket
import subprocess
from contextlib import asynccontextmanager, suppress

import aiohttp

from tests.harness.programs import installed
from tests.harness.waiting import until


class Mailpit:
    def __init__(self, url, session):
        self.url, self._session = url, session

    async def get(self, path):
        async with self._session.get(f"http://mailpit/api/v1/{path}") as reply:
            return await (
                reply.json() if reply.content_type == "application/json" else reply.read()
            )

    async def messages(self):
        """By their first recipient, as mailpit has parsed them."""
        listed = (await self.get("messages?limit=1000"))["messages"]
        found = {it["To"][0]["Address"]: await self.get(f"message/{it['ID']}") for it in listed}
        assert len(found) == len(listed), "Somebody got two."
        return found

    async def part(self, message, part):
        return await self.get(f"message/{message['ID']}/part/{part['PartID']}")


@asynccontextmanager
async def mailpit(folder):
    program = await asyncio.to_thread(installed, "mailpit 1.*") / "mailpit"
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = f"127.0.0.1:{unused.getsockname()[1]}"
    api = folder / "pit"
    process = await asyncio.create_subprocess_exec(
        *(
            program,
            "--smtp",
            address,
            "--listen",
            f"unix:{api}:600",
            "--database",
            folder / "pit.db",
        ),
        *("--disable-version-check", "--smtp-disable-rdns"),
        stdout=subprocess.DEVNULL,
    )
    connector = aiohttp.UnixConnector(str(api))
    try:
        async with aiohttp.ClientSession(connector=connector, raise_for_status=True) as session:
            server = Mailpit(f"smtp://{address}", session)

            async def answers():
                with suppress(aiohttp.ClientError):
                    return await server.get("messages")

            await until(answers, what="mailpit")
            yield server
    finally:
        process.kill()
        await process.wait()
