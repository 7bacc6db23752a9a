"""Messages that have been committed, and that the broker has not confirmed yet."""

from collections.abc import Collection, Sequence
from secrets import token_hex

from fanfold_contracts.engine.messages import START, Outgoing
from fanfold_store.db.transaction import Statement, Transaction, arrays

# The process that commits a message publishes it at once. Any replica may, after this long.
HEAD_START_SECONDS = 3
MAX_WAIT_SECONDS = 30

_ADD = Statement("""
    INSERT INTO fanfold.outbox (id, service, queue, type, reply_to, correlation_id, body, due_at)
    SELECT *, statement_timestamp() + make_interval(secs => :wait)
    FROM unnest(
        CAST(:id AS text[]), CAST(:service AS text[]), CAST(:queue AS text[]),
        CAST(:type AS text[]), CAST(:reply_to AS text[]), CAST(:correlation_id AS text[]),
        CAST(:body AS bytea[]))
""")
_TAKE_DUE = Statement("""
    UPDATE fanfold.outbox
    SET attempts = attempts + 1,
        due_at = statement_timestamp() + make_interval(secs => least(attempts + 2, :longest))
    WHERE id = ANY(ARRAY(
        SELECT id FROM fanfold.outbox WHERE due_at <= statement_timestamp()
        ORDER BY due_at LIMIT :max_rows FOR UPDATE SKIP LOCKED))
    RETURNING id, service, queue, type, reply_to, correlation_id, body, attempts
""")
_REMOVE = Statement("""
    DELETE FROM fanfold.outbox WHERE id = ANY(ARRAY(
        SELECT id FROM fanfold.outbox WHERE id = ANY(:ids) ORDER BY id FOR UPDATE))
""")
_UNSENT_STARTS = Statement("""
    SELECT DISTINCT correlation_id FROM fanfold.outbox
    WHERE type = :type AND correlation_id = ANY(:ids)
""")


def new_id() -> str:
    return token_hex(12)


async def add(tx: Transaction, messages: Sequence[Outgoing], *, head_start: bool = True) -> None:
    if messages:
        fields = ("id", "service", "queue", "type", "reply_to", "correlation_id", "body")
        await tx.run(_ADD, wait=HEAD_START_SECONDS * head_start, **arrays(messages, *fields))


async def take_due(tx: Transaction, max_rows: int) -> list[Outgoing]:
    """Each row is put off a little longer each time, so one that fails holds up no other."""
    rows = await tx.run(_TAKE_DUE, max_rows=max_rows, longest=MAX_WAIT_SECONDS)
    return [Outgoing(**row) for row in rows]


async def remove(tx: Transaction, ids: Sequence[str]) -> None:
    await tx.run(_REMOVE, ids=ids)


async def with_unsent_starts(tx: Transaction, fan_out_ids: Collection[str]) -> set[str]:
    return {row[0] for row in await tx.run(_UNSENT_STARTS, type=START, ids=list(fan_out_ids))}
