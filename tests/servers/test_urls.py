"""URLs as providers hand them out, and URLs with several hosts."""

import socket
from contextlib import AsyncExitStack
from datetime import timedelta

import asyncpg
import pytest
from yarl import URL

import fanfold
from fanfold.activities import Database
from fanfold_cli.local.postgres import Postgres
from fanfold_store.db.store import Store
from fanfold_store.db.transaction import Statement
from tests.harness.outside import customers
from tests.harness.proxy import Proxy, with_hosts
from tests.harness.waiting import until

CLOSED = "postgresql://127.0.0.1:1"


def settings_for(url, broker_url=""):
    return fanfold.Settings.from_env(
        {"FANFOLD_DATABASE_URL": url, "FANFOLD_BROKER_URL": broker_url}
    )


async def ask_as_store(url, sql="SELECT 1"):
    store = Store(settings_for(url).database_url, "unused")
    try:
        return str((await store.run(lambda tx: tx.run(Statement(sql))))[0][0])
    finally:
        await store.close()


async def ask(database, sql="SELECT 1"):
    [key] = [row.key async for page in database.pages(f"{sql} AS id") for row in page.rows]
    return key


async def ask_as_source(url, sql="SELECT 1"):
    async with Database(url) as database:
        return await ask(database, sql)


both_ways = pytest.mark.parametrize("asking", [ask_as_store, ask_as_source])
REFUSALS = (fanfold.FanfoldError, fanfold.Failed, fanfold.TryAgain)


@both_ways
async def test_the_options_of_other_clients_are_understood(servers, asking):
    for query in (
        "connect_timeout=10",
        "keepalives=1&keepalives_idle=30&keepalives_interval=10&keepalives_count=5",
        "gssencmode=disable&channel_binding=prefer&sslsni=1&sslcompression=0",
        "ssl=false&pgbouncer=true&load_balance_hosts=random&target_session_attrs=prefer-standby",
    ):
        assert await asking(f"{servers.database_url}?{query}") == "1"
    name = "SELECT current_setting('application_name')"
    for query in ("fallback_application_name=a%26b", "options=-c%20application_name%3Da%26b"):
        assert await asking(f"{servers.database_url}?{query}", name) == "a&b"


async def test_keepalives_reach_the_socket(servers):
    store = Store(f"{servers.database_url}?keepalives_interval=7", "unused")
    async with store.engine.connect() as connection:
        driver = (await connection.get_raw_connection()).driver_connection
        sock = driver._transport.get_extra_info("socket")
        assert sock.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL) == 7
    await store.close()


@both_ways
async def test_what_cannot_be_honoured_is_refused_with_what_to_write(servers, asking):
    for query, words in {
        "gssencmode=require": "write sslmode=verify-full",
        "require_auth=scram-sha-256": "write sslmode=verify-full",
        "channel_binding=require&sslmode=disable": "needs TLS",
        "channel_binding=required": "channel_binding",
        "sslcrldir=/etc/crls": "sslcrl=",
        "connect_timeout=soon": "whole number",
        "sslmode:verify-full": "name=value",
        "sslmode=sometimes": "verify-full",
        "schema=public": '"schema".*take it out',
    }.items():
        with pytest.raises(REFUSALS, match=words):
            await asking(f"{servers.database_url}?{query}")


@both_ways
async def test_a_closed_and_a_silent_host_are_passed_over(servers, asking):
    async with Proxy(servers.database_url).serving() as silent:
        with silent.silence():
            url = with_hosts(servers.database_url, CLOSED, silent.url, servers.database_url)
            assert await asking(f"{url}?connect_timeout=1") == "1"


async def test_the_hosts_may_be_listed_in_the_query(servers):
    url = URL(servers.database_url)
    login = url.raw_authority.rpartition("@")[0]
    hosts = f"host=127.0.0.1,{url.host}&port=1,{url.port}"
    assert await ask_as_source(f"postgresql://{login}@{url.raw_path}?{hosts}") == "1"


async def test_each_host_that_fails_is_named_and_no_password_is():
    with pytest.raises(fanfold.FanfoldError) as failure:
        await ask_as_store("postgresql://me:hunter2@127.0.0.1:1,127.0.0.1:2/x")
    assert "at 127.0.0.1:1: " in str(failure.value)
    assert "at 127.0.0.1:2: " in str(failure.value)
    assert "hunter2" not in str(failure.value)
    for wrong in ("me:hun,ter/2@127.0.0.1/x", "me@127.0.0.1:1,127.0.0.1:x/x"):
        with pytest.raises(fanfold.FanfoldError, match="expected a URL"):
            settings_for(f"postgresql://{wrong}")


async def test_the_store_follows_the_host_that_takes_writes(pytestconfig, tmp_path):
    async def alter(url, sql):
        connection = await asyncpg.connect(url)
        await connection.execute("SET default_transaction_read_only = off")
        await connection.execute(sql)
        await connection.close()

    async def write(tx):
        await tx.script("CREATE TEMPORARY TABLE scratch () ON COMMIT DROP")
        return (await tx.run(Statement("SELECT inet_server_port()")))[0][0]

    async with AsyncExitStack() as stack:
        binaries = pytestconfig.getoption("postgresql_bin")
        first, second = (Postgres(tmp_path / name, binaries=binaries) for name in "ab")
        for server in (first, second):
            stack.push_async_callback(server.stop)
            await server.start()
        password = URL(second.url).password
        await alter(first.url, "ALTER DATABASE postgres SET default_transaction_read_only = on")
        await alter(first.url, f"ALTER ROLE CURRENT_USER PASSWORD '{password}'")
        url = with_hosts(second.url, first.url, second.url)
        ports = [URL(server.url).port for server in (first, second)]

        port = "SELECT inet_server_port()"
        assert await ask_as_source(url, port) == str(ports[0])
        assert await ask_as_source(f"{url}?target_session_attrs=read-write", port) == str(ports[1])
        store = Store(url, "unused")
        stack.push_async_callback(store.close)
        assert await store.run(write) == ports[1]

        first_again = with_hosts(second.url, first.url)
        await alter(first_again, "ALTER DATABASE postgres RESET default_transaction_read_only")
        await second.stop()
        assert await store.run_until_committed(write) == ports[0]


async def test_a_source_leaves_a_host_that_has_gone_silent(servers):
    async with Proxy(servers.database_url).serving() as first:
        url = with_hosts(servers.database_url, first.url, servers.database_url)
        async with Database(f"{url}?connect_timeout=1", timeout=timedelta(seconds=20)) as database:
            assert await ask(database) == "1"
            assert first.links
            with first.silence():
                assert await ask(database) == "1"


async def test_a_run_goes_on_when_the_first_host_of_each_server_goes_silent(deployment, outside):
    outside.orders = {"A": customers(300, "A")}
    async with (
        Proxy(deployment.database_url).serving() as store,
        Proxy(deployment.broker_url).serving() as broker,
    ):
        database_url = with_hosts(deployment.database_url, store.url, deployment.database_url)
        broker_url = with_hosts(deployment.broker_url, broker.url, deployment.broker_url)
        deployment.configure(
            database_url=f"{database_url}?connect_timeout=2",
            broker_url=f"{broker_url}?heartbeat=1",
            lease="3s",
            heartbeat="1s",
        )
        await deployment.serve()
        job = outside.job(top="in_flight = 50", deliver='idempotent = true\nrate = "100/s"')
        run_id = await deployment.start(job)
        await until(lambda: len(outside.calls) > 50)
        assert store.links
        assert broker.links

        with store.silence(), broker.silence():
            assert (await deployment.ended(run_id)).sent == 300

    assert outside.received == outside.everyone_once
