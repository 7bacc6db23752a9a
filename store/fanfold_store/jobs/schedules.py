"""Each job's armed schedule, and its ticks. Whoever changes either holds the schedule's row."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from fanfold_contracts.jobs.schedules import Tick, TickOutcome
from fanfold_store.db.transaction import Statement, Transaction, arrays


class ScheduleRow(Struct, frozen=True):
    job: str
    definition: bytes | None
    disabled: bool
    next_tick: datetime | None
    now: datetime


class JobRow(Struct, frozen=True):
    name: str
    version: int
    applied_at: datetime
    definition: bytes | None
    disabled: bool
    next_tick: datetime | None


_LOCK = Statement("""
    INSERT INTO fanfold.schedules (job) VALUES (:job)
    ON CONFLICT (job) DO UPDATE SET job = excluded.job
    RETURNING job, definition, disabled, next_tick, fanfold.now()
""")
_PUT = Statement("""
    UPDATE fanfold.schedules
    SET definition = :definition, disabled = :disabled, next_tick = :next_tick
    WHERE job = :job
""")
_DUE = Statement("""
    SELECT job FROM fanfold.schedules WHERE next_tick <= (SELECT fanfold.now()) ORDER BY next_tick
""")
_TRY_LOCK = Statement("""
    SELECT job, definition, disabled, next_tick, fanfold.now() FROM fanfold.schedules
    WHERE job = :job FOR UPDATE SKIP LOCKED
""")
_HAS_LIVE_RUN = Statement("""
    SELECT FROM fanfold.runs JOIN fanfold.instances USING (id)
    WHERE job = :job AND runs.ended_at IS NULL AND instances.ended_at IS NULL
    LIMIT 1
""")
_RECORD = Statement("""
    INSERT INTO fanfold.ticks (job, due_at, outcome, run_id)
    SELECT :job, * FROM unnest(
        CAST(:due_at AS timestamptz[]), CAST(:outcome AS text[]), CAST(:run AS text[])
    )
    ON CONFLICT DO NOTHING
""")
_PRUNE = Statement("""
    DELETE FROM fanfold.ticks WHERE job = :job AND due_at <= (
        SELECT due_at FROM fanfold.ticks WHERE job = :job ORDER BY due_at DESC OFFSET :kept LIMIT 1
    )
""")
_LISTED = Statement("""
    SELECT DISTINCT ON (name) name, version, applied_at,
        schedules.definition, coalesce(disabled, false), next_tick
    FROM fanfold.jobs LEFT JOIN fanfold.schedules ON job = name
    ORDER BY name, version DESC
""")
_LAST_TICKS = Statement("""
    SELECT schedules.job, due_at, outcome, run_id FROM fanfold.schedules, LATERAL (
        SELECT * FROM fanfold.ticks WHERE job = schedules.job ORDER BY due_at DESC LIMIT :limit
    ) AS last
    ORDER BY due_at DESC
""")


async def lock(tx: Transaction, job: str) -> ScheduleRow:
    """The job's row, made if need be."""
    [row] = await tx.run(_LOCK, job=job)
    return ScheduleRow(*row)


async def put(
    tx: Transaction, job: str, definition: bytes | None, disabled: bool, next_tick: datetime | None
) -> None:
    await tx.run(_PUT, job=job, definition=definition, disabled=disabled, next_tick=next_tick)


async def due(tx: Transaction) -> list[str]:
    return [job for (job,) in await tx.run(_DUE)]


async def try_lock(tx: Transaction, job: str) -> ScheduleRow | None:
    """None if another transaction has locked the row."""
    rows = await tx.run(_TRY_LOCK, job=job)
    return ScheduleRow(*rows[0]) if rows else None


async def has_live_run(tx: Transaction, job: str) -> bool:
    return bool(await tx.run(_HAS_LIVE_RUN, job=job))


async def record(tx: Transaction, job: str, ticks: Sequence[Tick], kept: int) -> None:
    """Add the ticks, and delete all but the job's newest `kept`."""
    await tx.run(_RECORD, job=job, **arrays(ticks, "due_at", "outcome", "run"))
    await tx.run(_PRUNE, job=job, kept=kept)


async def listed(tx: Transaction) -> list[JobRow]:
    return [JobRow(*row) for row in await tx.run(_LISTED)]


async def last_ticks(tx: Transaction, limit: int) -> dict[str, list[Tick]]:
    ticks: dict[str, list[Tick]] = {}
    for job, due_at, outcome, run in await tx.run(_LAST_TICKS, limit=limit):
        ticks.setdefault(job, []).append(Tick(due_at=due_at, outcome=TickOutcome(outcome), run=run))
    return ticks
