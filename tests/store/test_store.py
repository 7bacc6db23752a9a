"""What a failure in a transaction is taken for."""

import asyncio

import pytest

from fanfold.runtime.group_commit import GroupCommit
from fanfold_contracts.engine.errors import NotFound, Unavailable
from fanfold_store.control.committed import Committed
from fanfold_store.db import store as store_module
from fanfold_store.db.store import Refused, Store
from fanfold_store.db.transaction import Statement
from tests.harness.proxy import Proxy

WRAPAROUND = (
    "database is not accepting commands that assign new transaction IDs"
    ' to avoid wraparound data loss in database "postgres"'
)
BACKEND = Statement("SELECT pg_backend_pid()")


def raising(sqlstate, message="trouble"):
    return f"DO $$ BEGIN RAISE '{message}' USING ERRCODE = '{sqlstate}'; END $$"


async def script(tx, sql):
    await tx.script(sql)


@pytest.fixture
async def store(servers, monkeypatch):
    monkeypatch.setattr(store_module, "STATEMENT_SECONDS", 0.5)
    store = Store(servers.database_url, "unused", connections=1)
    yield store
    await store.close()


async def commit_together(store, statements):
    """The refusal of each statement, or None, when all are submitted as one batch."""

    async def write(tx, batch):
        for sql in batch:
            await tx.script(sql)
        return Committed([True] * len(batch))

    commit = GroupCommit("test", store, write, (), lambda _: None)
    tickets = [commit.submit(sql) for sql in statements]
    running = asyncio.create_task(commit.run())
    try:
        await asyncio.wait_for(asyncio.gather(*(each.wait() for each in tickets)), 20)
    finally:
        running.cancel()
    return [each.refusal and str(each.refusal) for each in tickets]


async def test_any_error_on_a_lost_connection_is_an_outage(store):
    async def trip(_tx, cut):
        if cut:
            store.drop_connections()
        raise AttributeError("'NoneType' object has no attribute 'close_statement'")

    with pytest.raises(Unavailable, match="the connection was lost"):
        await store.run(trip, cut=True)
    with pytest.raises(AttributeError):
        await store.run(trip, cut=False)


async def test_an_error_of_the_server_is_an_outage(store):
    states = "08006 25006 25P03 26000 40001 42501 53100 53200 53300 55P03 57P01 57P03 58030"
    for sql in [*map(raising, states.split()), raising("54000", WRAPAROUND)]:
        with pytest.raises(Unavailable):
            await store.run(script, sql)


async def test_an_error_of_the_statement_is_a_refusal_and_keeps_the_connection(store):
    async def backend(tx):
        return (await tx.run(BACKEND))[0][0]

    async def not_found(_tx):
        raise NotFound("There is no such run.")

    before = await store.run(backend)
    states = "0A000 21000 22P02 23505 42601 42703 42P01 53400 54000 55000 P0001 XX000"
    for sql in map(raising, states.split()):
        with pytest.raises(Refused):
            await store.run(script, sql)
    with pytest.raises(Refused, match="expects 1 argument"):
        await store.run(lambda tx: tx.run(Statement("SELECT $1::int")))
    with pytest.raises(NotFound):
        await store.run(not_found)
    assert await store.run(backend) == before


@pytest.mark.parametrize(
    ("sql", "words"), [("SELEC 1", "syntax error"), ("SELECT pg_sleep(5)", "statement timeout")]
)
async def test_a_statement_that_cannot_pass_fails_alone(store, sql, words):
    first, bad, *rest = await commit_together(store, ["SELECT 1", sql, *["SELECT 1"] * 30])

    assert words in bad
    assert {first, *rest} == {None}


async def test_a_lock_held_past_the_statement_timeout_fails_nothing(store, deployment):
    async with deployment.connection() as connection, connection.transaction():
        await connection.execute("LOCK steps")
        blocked = [f"SELECT FROM {deployment.namespace}.steps"]
        committing = asyncio.create_task(commit_together(store, blocked))
        await connection.execute("SELECT pg_sleep(2)")

    assert await committing == [None]


async def test_a_server_that_goes_silent_in_a_transaction_is_an_outage(servers, monkeypatch):
    async with Proxy(servers.database_url).serving() as proxy:
        store = Store(proxy.url, "unused")
        await store.run(script, "SELECT 1")
        monkeypatch.setattr(store_module, "SILENCE_SECONDS", 0.5)
        proxy.black_hole()
        with pytest.raises(Unavailable, match="no answer"):
            await store.run(script, "SELECT 1")
        await store.close()


async def test_many_statements_may_together_outlast_the_timeout(store, monkeypatch):
    await store.run(script, "SELECT 1")
    monkeypatch.setattr(store_module, "SILENCE_SECONDS", 1)

    async def slowly(tx):
        for _ in range(12):
            await tx.script("SELECT pg_sleep(0.1)")
        return "done"

    assert await store.run(slowly) == "done"
