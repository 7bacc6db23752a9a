"""One row for each token's name, with the digest of its latest secret."""

from asyncpg import Record

from fanfold_contracts.jobs.access import Role, Token
from fanfold_store.db.transaction import Statement, Transaction

_COLUMNS = "name, role, created_at, revoked_at"
_PUT = Statement("""
    INSERT INTO fanfold.tokens AS t (name, role, digest, created_at)
    VALUES (:name, :role, :digest, fanfold.now())
    ON CONFLICT (name) DO UPDATE
    SET role = excluded.role, digest = excluded.digest, created_at = excluded.created_at,
        revoked_at = NULL
    WHERE t.revoked_at IS NOT NULL OR CAST(:replace AS boolean)
    RETURNING name
""")
_REVOKE = Statement("""
    UPDATE fanfold.tokens SET revoked_at = coalesce(revoked_at, fanfold.now())
    WHERE name = :name RETURNING name
""")
_EVERY = Statement(f"SELECT {_COLUMNS} FROM fanfold.tokens ORDER BY name")
_LIVE = Statement(
    f"SELECT {_COLUMNS} FROM fanfold.tokens WHERE digest = :digest AND revoked_at IS NULL"
)


async def put(tx: Transaction, name: str, role: Role, digest: bytes, replace: bool) -> bool:
    """False if a live token has the name and is not to be replaced."""
    return bool(await tx.run(_PUT, name=name, role=role, digest=digest, replace=replace))


async def revoke(tx: Transaction, name: str) -> bool:
    return bool(await tx.run(_REVOKE, name=name))


async def every(tx: Transaction) -> list[Token]:
    return [_token(row) for row in await tx.run(_EVERY)]


async def live(tx: Transaction, digest: bytes) -> Token | None:
    rows = await tx.run(_LIVE, digest=digest)
    return _token(rows[0]) if rows else None


def _token(row: Record) -> Token:
    name, role, created_at, revoked_at = row
    return Token(name=name, role=Role(role), created_at=created_at, revoked_at=revoked_at)
