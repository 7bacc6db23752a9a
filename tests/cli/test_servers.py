"""The private servers, through their classes."""

import ipaddress
import shutil
import signal
import socket
import stat

import aio_pika
import asyncpg
import psutil
import pytest

from fanfold_cli.local.postgres import Postgres
from fanfold_cli.local.rabbitmq import RabbitMQ
from tests.cli.processes import alive, family, until


@pytest.fixture
async def postgres(tmp_path):
    server = Postgres(tmp_path / "a folder/postgresql", config=["work_mem = 7MB"])
    await server.start()
    yield server
    await server.stop()
    shutil.rmtree(server.folder)


def processes_of(server):
    keeper = int((server.folder / "keeper.pid").read_text())
    return [psutil.Process(keeper), *family(keeper)]


async def ask(server, sql):
    connection = await asyncpg.connect(server.url)
    try:
        return await connection.fetchval(sql)
    finally:
        await connection.close()


def assert_private(server):
    addresses = [
        found.laddr.ip
        for process in alive(processes_of(server))
        for found in process.net_connections()
        if not found.raddr
    ]
    assert addresses
    assert all(ipaddress.ip_address(address).is_loopback for address in addresses)
    password = server.url.split(":")[2].partition("@")[0]
    holders = [f for f in server.folder.iterdir() if f.is_file() and password in f.read_text()]
    assert {stat.S_IMODE(holder.stat().st_mode) for holder in holders} == {0o600}
    assert server.log not in holders
    assert not any(password in " ".join(p.cmdline()) for p in alive(processes_of(server)))


async def test_postgres_is_private_and_durable(postgres):
    assert_private(postgres)
    with pytest.raises(asyncpg.InvalidPasswordError):
        await asyncpg.connect(postgres.url, password="wrong")
    assert await ask(postgres, "SHOW fsync") == "on"
    assert await ask(postgres, "SHOW work_mem") == "7MB"

    await ask(postgres, "CREATE TABLE kept AS SELECT 42 AS answer")
    url, processes = postgres.url, processes_of(postgres)
    await postgres.kill()
    until(lambda: not alive(processes))
    await postgres.start()

    assert postgres.url == url
    assert await ask(postgres, "SELECT answer FROM kept") == 42


async def test_a_server_stops_with_its_last_user(postgres):
    other = Postgres(postgres.folder)
    await other.start()
    processes = processes_of(postgres)

    await postgres.stop()
    assert await ask(other, "SELECT 1") == 1
    assert processes_of(other)[0] == processes[0]

    await other.stop()
    assert not other.running
    until(lambda: not alive(processes))


async def test_a_server_does_not_outlive_its_keeper(postgres):
    processes = processes_of(postgres)
    processes[0].send_signal(signal.SIGKILL)
    until(lambda: not alive(processes))

    await postgres.start()
    assert await ask(postgres, "SELECT 1") == 1


async def test_a_port_that_was_taken_meanwhile_is_replaced(postgres):
    taken = postgres.port
    await postgres.stop()
    with socket.create_server(("127.0.0.1", taken)):
        await postgres.start()
        assert postgres.port != taken
        assert await ask(postgres, "SELECT 1") == 1


async def test_rabbitmq_is_private_and_durable(tmp_path):
    server = RabbitMQ(tmp_path / "a folder/rabbitmq", config=["consumer_timeout = 61234"])
    await server.start()
    try:
        assert_private(server)
        with pytest.raises(aio_pika.exceptions.AMQPError, match="ACCESS_REFUSED"):
            await aio_pika.connect(host="127.0.0.1", port=server.port, login="guest")
        assert "61234" in await server.ctl("eval", "application:get_env(rabbit, consumer_timeout).")
        # A classic queue, as a quorum queue needs half a second of age to survive a KILL.
        url, message = server.url, aio_pika.Message(b"hello", delivery_mode=2)
        async with await aio_pika.connect(url) as connection:
            channel = await connection.channel()
            await channel.declare_queue("kept", durable=True)
            await channel.default_exchange.publish(message, "kept")

        processes = processes_of(server)
        await server.kill()
        until(lambda: not alive(processes))
        await server.start()

        async with await aio_pika.connect(url) as connection:
            queue = await (await connection.channel()).get_queue("kept")
            async with queue.iterator(timeout=30) as messages:
                assert (await anext(messages)).body == b"hello"
        processes = processes_of(server)
    finally:
        await server.stop()
    until(lambda: not alive(processes))
