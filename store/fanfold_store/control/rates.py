"""One row for each rate: replicas take permits from it, and report what the receiver refused."""

import math

from msgspec import Struct, json

from fanfold_contracts.engine.policies import Rate
from fanfold_store.control.pacing import PaceEstimate
from fanfold_store.db.transaction import Statement, Transaction

GRANT_SECONDS = 0.1
# A grant may begin just before now, so that the time taken to ask for it is not lost.
BACKDATED_SECONDS = 0.05


class Feedback(Struct):
    """What a replica has seen since it last asked."""

    drops: int = 0
    """How many drops of the pace it knew of when the refused calls began."""
    taken: int = 0
    refused: int = 0
    hold_seconds: float = 0
    """How long the receiver has asked all callers to stay away."""


class PermitGrant(Struct, frozen=True):
    drops: int
    hold_seconds: float
    offsets: list[float] | None
    """In how many seconds each permit is to be used. None if calls need no permit."""


# Permits run on the real clock. A hold can be long, so it runs on the one that tests can move.
_LOCK = Statement("""
    INSERT INTO fanfold.rates AS r (id, next_at) VALUES (:id, statement_timestamp())
    ON CONFLICT (id) DO UPDATE SET id = r.id
    RETURNING pace, extract(epoch FROM clock_timestamp())::float8,
              extract(epoch FROM next_at)::float8,
              greatest(extract(epoch FROM held_until - fanfold.now())::float8, 0)
""")
_SAVE = Statement("""
    UPDATE fanfold.rates
    SET pace = :pace, next_at = to_timestamp(:next_at),
        held_until = CASE WHEN CAST(:hold AS float8) > 0
                          THEN fanfold.now() + make_interval(secs => :hold) END
    WHERE id = :id
""")


async def grant(tx: Transaction, rate: Rate, wanted: int, report: Feedback) -> PermitGrant:
    """Up to `wanted` permits, for a tenth of a second at most, so that replicas take turns."""
    # A raised rate must not wait behind permits that were spaced for the old one.
    rate_id = f"{rate.name} {rate.per_second:g}"
    [(stored, now, next_at, held)] = await tx.run(_LOCK, id=rate_id)
    pace = json.decode(stored, type=PaceEstimate) if stored else PaceEstimate(since=now)
    refused = report.refused if report.drops == pace.drops else 0
    pace.observe(now, report.taken, refused, rate.per_second)
    hold = max(held, report.hold_seconds)
    # Time in which nobody may call says nothing about the pace.
    pace.since += hold - held

    offsets: list[float] | None = None
    if hold:
        offsets = []
    elif (per_second := pace.per_second or rate.per_second) < math.inf:
        first = max(next_at, now - BACKDATED_SECONDS)
        count = min(wanted, math.ceil(per_second * GRANT_SECONDS))
        offsets = [first - now + number / per_second for number in range(count)]
        next_at = first + count / per_second
    await tx.run(_SAVE, id=rate_id, pace=json.encode(pace), next_at=next_at, hold=hold)
    return PermitGrant(pace.drops, hold, offsets)
