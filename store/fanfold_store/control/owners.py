"""One row for each live process. Leases run on the real clock, whatever tests do to `now()`."""

from datetime import timedelta

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import Interval, bindparam, delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from fanfold_contracts.engine.owners import Owner
from fanfold_store.db.tables import instances, owners
from fanfold_store.db.transaction import Statement, Transaction


class Process(Struct, frozen=True):
    service: str
    host: str
    pid: int
    http: str
    workflows: list[str]


_now = func.clock_timestamp()
_expiry = _now + bindparam("lease", type_=Interval)

_REGISTER = Statement(
    insert(owners).values(
        {name: bindparam(name) for name in ("id", "broker", *Process.__struct_fields__)}
        | {"started_at": _now, "expires_at": _expiry}
    )
)
_RENEW = Statement(
    update(owners)
    .where(owners.c.id == bindparam("owner_id"))
    .values(expires_at=_expiry, broker=bindparam("broker"), trouble=bindparam("trouble"))
    .returning(owners.c.id)
)
_REMOVE = Statement(delete(owners).where(owners.c.id == bindparam("id")))
_REMOVE_EXPIRED = Statement(
    delete(owners).where(
        owners.c.id.in_(
            select(owners.c.id).where(owners.c.expires_at < _now).with_for_update(skip_locked=True)
        )
    )
)
_ALL = Statement(
    select(
        owners,
        (owners.c.expires_at > _now).label("alive"),
        select(func.count())
        .where(instances.c.owner_id == owners.c.id)
        .scalar_subquery()
        .label("loaded"),
    ).order_by(owners.c.service, owners.c.started_at)
)


async def register(
    tx: Transaction, owner_id: str, process: Process, broker: str, lease: timedelta
) -> None:
    await tx.run(_REGISTER, id=owner_id, broker=broker, lease=lease, **asdict(process))


async def renew(
    tx: Transaction, owner_id: str, broker: str, trouble: str | None, lease: timedelta
) -> bool:
    """False if a peer has removed the owner. An expired one that is still there has its locks."""
    return bool(
        await tx.run(_RENEW, owner_id=owner_id, broker=broker, trouble=trouble, lease=lease)
    )


async def remove(tx: Transaction, owner_id: str) -> None:
    await tx.run(_REMOVE, id=owner_id)


async def remove_expired(tx: Transaction) -> None:
    await tx.run(_REMOVE_EXPIRED)


async def every(tx: Transaction) -> list[Owner]:
    return [Owner(**row) for row in await tx.run(_ALL)]
