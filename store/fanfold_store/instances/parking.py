"""Instances that the deployed code cannot run. They are tried again at a start, and by a timer."""

from fanfold_store.control.controls import OF_CANCELLED_ROOT
from fanfold_store.db.transaction import Statement, Transaction

RETRY_SECONDS = 60
ROWS_PER_COMMIT = 1000

# An instance whose root is cancelled stays due, for any replica to end.
_PARK_UNKNOWN = Statement(f"""
    UPDATE fanfold.instances i
    SET error = format('No replica of the %s service has the workflow %s.', service, workflow),
        wake_at = CASE WHEN {OF_CANCELLED_ROOT} THEN wake_at
                       ELSE (SELECT fanfold.now()) + make_interval(secs => :seconds) END
    WHERE id = ANY(ARRAY(
        SELECT id FROM fanfold.instances
        WHERE state = 'waiting' AND id = ANY(ARRAY(
            SELECT id FROM (SELECT id, workflow FROM fanfold.instances
                            WHERE service = :service AND wake_at <= (SELECT fanfold.now())
                            ORDER BY wake_at LIMIT :max_rows) due
            WHERE workflow <> ALL(ARRAY(
                SELECT unnest(workflows) FROM fanfold.owners WHERE service = :service))))
        FOR NO KEY UPDATE SKIP LOCKED))
    RETURNING true
""")
_WAKE = Statement("""
    UPDATE fanfold.instances SET wake_at = (SELECT fanfold.now())
    WHERE id = ANY(ARRAY(
        SELECT id FROM fanfold.instances
        WHERE service = :service AND error IS NOT NULL AND ended_at IS NULL AND id > :after
        ORDER BY id LIMIT :max_rows FOR NO KEY UPDATE))
    RETURNING id
""")


async def park_unknown(tx: Transaction, service: str) -> int:
    """Park due instances whose workflow no replica has. The caller's owner row exists."""
    return len(
        await tx.run(
            _PARK_UNKNOWN, service=service, seconds=RETRY_SECONDS, max_rows=ROWS_PER_COMMIT
        )
    )


async def wake(tx: Transaction, service: str, after: str) -> str:
    """Wake the next parked instances, and return the last one's id, or nothing."""
    rows = await tx.run(_WAKE, service=service, after=after, max_rows=ROWS_PER_COMMIT)
    return max((str(row[0]) for row in rows), default="")
