"""One row for each run. Its id is also the id of its management instance."""

from datetime import date

from sqlalchemy import bindparam, func, select, update
from sqlalchemy.dialects.postgresql import insert

from fanfold_store.tables import instances, runs
from fanfold_store.transaction import Statement, Transaction

_now = func.fanfold.now()

_ADD = Statement(
    insert(runs)
    .values(
        {name: bindparam(name) for name in ("id", "job", "version", "key", "params", "has_orders")}
        | {"date": func.date(func.timezone("UTC", _now)), "started_at": _now}
    )
    .on_conflict_do_nothing()
    .returning(runs.c.date)
)
_END = Statement(
    update(runs)
    .where(runs.c.id == bindparam("run_id"), runs.c.ended_at.is_(None))
    .values(ended_at=_now, error=bindparam("error"))
)
_NEWEST = Statement(select(runs.c.id).order_by(runs.c.started_at.desc()).limit(bindparam("most")))
_UNFINISHED = Statement(
    select(runs.c.id)
    .join(instances, instances.c.id == runs.c.id)
    .where(
        runs.c.job == bindparam("job"),
        runs.c.ended_at.is_(None),
        instances.c.ended_at.is_(None),
        runs.c.params == bindparam("params"),
        func.starts_with(runs.c.key, bindparam("key_prefix")),
    )
    .order_by(runs.c.started_at)
    .limit(1)
)


async def add(
    tx: Transaction, run_id: str, job: str, version: int, key: str, params: bytes, has_orders: bool
) -> date | None:
    """Return the run's date, or None if the run exists already."""
    rows = await tx.run(
        _ADD, id=run_id, job=job, version=version, key=key, params=params, has_orders=has_orders
    )
    return rows[0]["date"] if rows else None


async def end(tx: Transaction, run_id: str, error: str | None) -> None:
    await tx.run(_END, run_id=run_id, error=error)


async def newest(tx: Transaction, most: int) -> list[str]:
    return [run_id for (run_id,) in await tx.run(_NEWEST, most=most)]


async def unfinished(tx: Transaction, job: str, key_prefix: str, params: bytes) -> str | None:
    rows = await tx.run(_UNFINISHED, job=job, key_prefix=key_prefix, params=params)
    return rows[0]["id"] if rows else None
