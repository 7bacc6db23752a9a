"""One row for each run. Its id is also the id of its management instance."""

import datetime

from msgspec import Struct
from sqlalchemy import bindparam, func, select, update
from sqlalchemy.dialects.postgresql import insert

from fanfold_contracts.jobs.notices import Notice
from fanfold_contracts.jobs.signatures import Run
from fanfold_store.control import controls
from fanfold_store.db.tables import instances
from fanfold_store.db.transaction import Statement, Transaction
from fanfold_store.jobs import notices
from fanfold_store.jobs.tables import runs


class RunRow(Struct, frozen=True):
    id: str
    job: str
    version: int
    date: datetime.date
    params: bytes
    has_orders: bool
    trimmed: bool
    retry_revision: int | None
    ended: bool


_now = func.fanfold.now()
_this = runs.c.id == bindparam("run_id")
_with_root = runs.outerjoin(instances, instances.c.id == runs.c.id)
_ended = func.coalesce(runs.c.ended_at, instances.c.ended_at).is_not(None)
_GIVEN = ("id", "job", "version", "date", "key", "params", "has_orders")

_NOW = Statement(select(_now))
_ADD = Statement(
    insert(runs)
    .values({name: bindparam(name) for name in _GIVEN} | {"started_at": _now})
    .on_conflict_do_nothing()
    .returning(runs.c.id)
)
_LOCK = Statement(
    select(*runs.c[RunRow.__struct_fields__[:-1]], _ended)
    .select_from(_with_root)
    .where(_this)
    .with_for_update(of=runs)
)
_END = Statement(
    update(runs)
    .where(_this, runs.c.ended_at.is_(None))
    .values(ended_at=_now, tidy_at=_now, error=bindparam("error"))
    .returning(runs.c.id)
)
_REOPEN = Statement(
    update(runs)
    .where(_this)
    .values(ended_at=None, tidy_at=None, error=None, retry_revision=bindparam("revision"))
)
_SET_VERSION = Statement(
    update(runs).where(_this).values(version=bindparam("version"), params=bindparam("params"))
)
_VERSION_AND_PARAMS = Statement(select(runs.c.version, runs.c.params).where(_this))
_NEWEST = Statement("""
    SELECT id FROM fanfold.runs
    WHERE started_at <= coalesce(
              (SELECT started_at FROM fanfold.runs WHERE id = :before), 'infinity')
      AND coalesce(
              (started_at, id) < (SELECT started_at, id FROM fanfold.runs WHERE id = :before), true)
      AND coalesce(job = CAST(:job AS text), true)
    ORDER BY started_at DESC, id DESC LIMIT :limit
""")
_UNFINISHED = Statement(
    select(runs.c.id)
    .select_from(_with_root)
    .where(
        runs.c.job == bindparam("job"),
        runs.c.ended_at.is_(None),
        instances.c.ended_at.is_(None),
        func.starts_with(runs.c.key, bindparam("key_prefix")),
        (runs.c.params == bindparam("params")) | func.starts_with(runs.c.key, bindparam("same")),
    )
    .order_by(runs.c.started_at)
    .limit(1)
)


async def now(tx: Transaction) -> datetime.datetime:
    moment: datetime.datetime = (await tx.run(_NOW))[0][0]
    return moment


async def add(tx: Transaction, run: Run, key: str, *, has_orders: bool) -> bool:
    """False if the run exists already."""
    given = (run.id, run.job, run.version, run.date, key, bytes(run.params), has_orders)
    return bool(await tx.run(_ADD, **dict(zip(_GIVEN, given, strict=True))))


async def lock(tx: Transaction, run_id: str) -> RunRow | None:
    rows = await tx.run(_LOCK, run_id=run_id)
    return RunRow(*rows[0]) if rows else None


async def end(tx: Transaction, run_id: str, error: str | None) -> None:
    ended = await tx.run(_END, run_id=run_id, error=error)
    if ended and (job := (await controls.read(tx, [run_id]))[run_id].subscriber):
        await notices.add(tx, [Notice(event="run_ended", job=job, run=run_id, detail=error or "")])


async def reopen(tx: Transaction, run_id: str, retry_revision: int) -> None:
    await tx.run(_REOPEN, run_id=run_id, revision=retry_revision)


async def set_version(tx: Transaction, run_id: str, version: int, params: bytes) -> None:
    await tx.run(_SET_VERSION, run_id=run_id, version=version, params=params)


async def version_and_params(tx: Transaction, run_id: str) -> tuple[int, bytes] | None:
    rows = await tx.run(_VERSION_AND_PARAMS, run_id=run_id)
    return (rows[0]["version"], rows[0]["params"]) if rows else None


async def newest(tx: Transaction, limit: int, before: str | None, job: str | None) -> list[str]:
    return [run_id for (run_id,) in await tx.run(_NEWEST, limit=limit, before=before, job=job)]


async def unfinished(
    tx: Transaction, job: str, key_prefix: str, params: bytes, same: str
) -> str | None:
    """The oldest live run under `key_prefix` with these params, or a key that begins `same`."""
    rows = await tx.run(_UNFINISHED, job=job, key_prefix=key_prefix, params=params, same=same)
    return rows[0]["id"] if rows else None
