"""One row for each rate, from which all replicas take their permits in small grants."""

from fanfold_contracts.policies import Rate
from fanfold_store.transaction import Statement, Transaction

# A 429 halves the share, at most once a second. It then grows back by a tenth a second.
_SHARE = """least(1, r.share + 0.1 * coalesce(
    extract(epoch FROM statement_timestamp() - r.slowed_at)::float8, 0))"""

# A grant may begin just before now, so that the time taken to ask for it is not lost.
_GRANT = Statement(f"""
    INSERT INTO fanfold.rates AS r (id, next_at)
    VALUES (:id, statement_timestamp() + make_interval(secs => :seconds))
    ON CONFLICT (id) DO UPDATE
    SET next_at = greatest(r.next_at, statement_timestamp() - interval '50 ms')
        + make_interval(secs => :seconds / {_SHARE})
    RETURNING extract(epoch FROM r.next_at - statement_timestamp())::float8, {_SHARE}
""")
_SLOW_DOWN = Statement(f"""
    UPDATE fanfold.rates r
    SET share = greatest(0.1, {_SHARE} / 2), slowed_at = statement_timestamp()
    WHERE id = :id AND coalesce(slowed_at < statement_timestamp() - interval '1 s', true)
""")


async def grant(tx: Transaction, rate: Rate, count: int) -> list[float]:
    """In how many seconds from now each of the permits is to be used."""
    [(end, share)] = await tx.run(_GRANT, id=_id(rate), seconds=count / rate.per_second)
    return [end - left / (rate.per_second * share) for left in range(count, 0, -1)]


async def slow_down(tx: Transaction, rate: Rate) -> None:
    await tx.run(_SLOW_DOWN, id=_id(rate))


def _id(rate: Rate) -> str:
    # A raised rate must not wait behind permits that were spaced for the old one.
    return f"{rate.name} {rate.per_second:g}"
