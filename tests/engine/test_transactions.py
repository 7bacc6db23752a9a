"""A user's SQL, its checkpoint and its messages: together or not at all."""

import pytest
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession, create_async_engine

from fanfold import Failed, FanfoldError
from tests.engine import desk
from tests.harness.waiting import until


@pytest.fixture(autouse=True)
async def books(deployment):
    await deployment.sql("CREATE TABLE books (how text)")


async def effects(deployment):
    rows = ("books", "instances WHERE workflow = 'adder'", "instances WHERE workflow = 'one'")
    return [await deployment.count(each) for each in rows]


@pytest.mark.parametrize(("how", "attempts"), [("plain", 1), ("flaky", 3), ("cut", 5)])
async def test_it_commits_once_with_its_messages(deployment, client, call, world, how, attempts):
    assert await call(desk.book, how) == 12

    assert world.done.count("attempt") == attempts
    assert await effects(deployment) == [1, 1, 1]


async def test_a_transaction_that_fails_leaves_nothing(deployment, client, call):
    for how, words in {
        "refuse": "No",
        "slow": "took over 0.2 s",
        "commit": "may not commit or roll back",
        "rollback": "may not commit or roll back",
        "nest": "make no call such as 'nap'",
    }.items():
        with pytest.raises(Failed, match=words):
            await call(desk.book, how)

    assert await effects(deployment) == [0, 0, 0]


async def test_an_owner_that_has_lost_the_instance_commits_nothing(deployment, client, world):
    instance_id = await client.start(desk.book, "hold")
    await until(lambda: world.done)

    await deployment.sql(
        "UPDATE instances SET state = 'waiting', owner_id = NULL, epoch = epoch + 1,"
        " wake_at = now()"
    )
    world.go.set()

    assert await client.result(desk.book, instance_id) == 12
    assert world.done.count("attempt") == 2
    assert await effects(deployment) == [1, 1, 1]


async def test_a_commit_whose_answer_is_lost_is_not_repeated(deployment, client, call, monkeypatch):
    commit = AsyncConnection.commit

    async def commit_unheard(connection):
        await commit(connection)
        raise ConnectionResetError

    monkeypatch.setattr(AsyncConnection, "commit", commit_unheard)

    assert await call(desk.book, "plain") == 12
    assert await effects(deployment) == [1, 1, 1]


async def test_a_client_joins_the_callers_transaction(deployment, client):
    engine = create_async_engine(deployment.database_url.replace("://", "+asyncpg://", 1))
    insert = text(f"INSERT INTO {deployment.namespace}.books VALUES ('')")

    async with engine.connect() as connection:
        await client.within(connection).start(desk.haggle, 1, id="undone")
        await connection.execute(insert)
        await connection.rollback()
    async with AsyncSession(engine) as session, session.begin():
        await session.execute(insert)
        sender = client.within(session)
        await sender.send("done", "offer", desk.Offer(4), start=desk.haggle, argument=1)
        assert await deployment.count("instances") == 0
    async with engine.execution_options(isolation_level="AUTOCOMMIT").connect() as connection:
        with pytest.raises(FanfoldError, match="autocommit"):
            await client.within(connection).start(desk.haggle, 1)
    await engine.dispose()

    assert await client.result(desk.haggle, "done") == [4]
    assert (await deployment.count("instances"), await deployment.count("books")) == (1, 1)
