"""Every version of every job that has been applied."""

from sqlalchemy import bindparam, func, insert, select

from fanfold_store.db.transaction import Statement, Transaction
from fanfold_store.jobs.tables import jobs

_named = jobs.c.name == bindparam("name")

_LOCK_NAME = Statement(select(func.pg_advisory_xact_lock(func.hashtext(bindparam("name")))))
_LATEST = Statement(
    select(jobs.c.version, jobs.c.definition).where(_named).order_by(jobs.c.version.desc()).limit(1)
)
_DEFINITION = Statement(
    select(jobs.c.definition).where(_named, jobs.c.version == bindparam("version"))
)
_ADD = Statement(
    insert(jobs).values(
        {name: bindparam(name) for name in ("name", "version", "definition")}
        | {"applied_at": func.fanfold.now()}
    )
)
_NAMES = Statement(select(jobs.c.name).distinct())


async def apply(tx: Transaction, name: str, definition: bytes) -> int:
    """Return the version, which is new only if the definition is."""
    await tx.run(_LOCK_NAME, name=name)
    version, current = await latest(tx, name) or (0, b"")
    if definition != current:
        version += 1
        await tx.run(_ADD, name=name, version=version, definition=definition)
    return version


async def latest(tx: Transaction, name: str) -> tuple[int, bytes] | None:
    rows = await tx.run(_LATEST, name=name)
    return (rows[0]["version"], rows[0]["definition"]) if rows else None


async def definition(tx: Transaction, name: str, version: int) -> bytes:
    [(found,)] = await tx.run(_DEFINITION, name=name, version=version)
    return bytes(found)


async def names(tx: Transaction) -> list[str]:
    return [name for (name,) in await tx.run(_NAMES)]
