"""The master records. This is plain SQL, which knows nothing of Fanfold."""

from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import asdict
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

# How much of two names' trigrams must be shared for them to be alike.
ALIKE = 0.5

# PostgreSQL's text holds no NUL.
Text = Annotated[str, Meta(min_length=1, max_length=200, pattern=r"\A[^\x00]*\Z")]


class Change(Struct):
    key: Text
    """What the sending system calls the customer."""
    name: Text
    email: Text
    address: Text


class Customer(Struct):
    id: int
    version: int
    name: str
    email: str
    address: str


KNOWN = text("SELECT customer_id FROM customer_keys WHERE system = :system AND key = :key")
ONE_NEWCOMER_AT_A_TIME = text("SELECT pg_advisory_xact_lock('customers'::regclass::bigint)")
LOOKALIKE = text("""
    SELECT id, version, name, email, address
    FROM (SELECT * FROM customers ORDER BY name <-> :name LIMIT 20) nearest
    WHERE similarity(name, :name) >= :alike
    ORDER BY lower(email) = lower(:email) DESC, name <-> :name, id LIMIT 1
""")
CREATE = text("""
    INSERT INTO customers (name, email, address) VALUES (:name, :email, :address)
    RETURNING id, version, name, email, address
""")
UPDATE = text("""
    UPDATE customers SET version = version + 1, name = :name, email = :email, address = :address
    WHERE id = :id RETURNING id, version, name, email, address
""")
RECORD = text("""
    WITH linked AS (INSERT INTO customer_keys VALUES (:system, :key, :id) ON CONFLICT DO NOTHING)
    INSERT INTO customer_history (system, key, customer_id, version, name, email, address)
    VALUES (:system, :key, :id, :version, :name, :email, :address)
""")


async def known_as(db: AsyncConnection, system: str, key: str) -> int | None:
    """The customer's id. Without one, other newcomers wait until this transaction ends."""
    named = {"system": system, "key": key}
    if customer_id := await db.scalar(KNOWN, named):
        return customer_id
    # Two systems may announce the same person at once, and the second must see the first.
    await db.execute(ONE_NEWCOMER_AT_A_TIME)
    return await db.scalar(KNOWN, named)


async def lookalike(db: AsyncConnection, change: Change) -> Customer | None:
    row = (await db.execute(LOOKALIKE, {**asdict(change), "alike": ALIKE})).first()
    return Customer(*row) if row else None


async def save(
    db: AsyncConnection, system: str, change: Change, customer_id: int | None
) -> Customer:
    """Update that customer, or create one."""
    rows = await db.execute(
        UPDATE if customer_id else CREATE, {**asdict(change), "id": customer_id}
    )
    customer = Customer(*rows.one())
    await db.execute(RECORD, {**asdict(customer), "system": system, "key": change.key})
    return customer
