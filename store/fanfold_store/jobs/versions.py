"""Every version of every job that has been applied."""

from fanfold_store.db.transaction import Statement, Transaction

_LOCK_NAME = Statement("SELECT pg_advisory_xact_lock(hashtext(:name))")
_LATEST = Statement(
    "SELECT version, definition FROM fanfold.jobs WHERE name = :name ORDER BY version DESC LIMIT 1"
)
_DEFINITION = Statement("SELECT definition FROM fanfold.jobs WHERE (name, version) = (:name, :n)")
_ADD = Statement("""
    INSERT INTO fanfold.jobs (name, version, definition, applied_at)
    VALUES (:name, :version, :definition, fanfold.now())
""")
_NAMES = Statement("SELECT DISTINCT name FROM fanfold.jobs")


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
    [(found,)] = await tx.run(_DEFINITION, name=name, n=version)
    return bytes(found)


async def names(tx: Transaction) -> list[str]:
    return [name for (name,) in await tx.run(_NAMES)]
