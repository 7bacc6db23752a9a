"""When a schedule ticks. Moments are in UTC, where they compare rightly across a clock change."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim

from fanfold_jobs.jobfile.definition import Schedule


def tick_after(schedule: Schedule, moment: datetime) -> datetime | None:
    # Started inside a repeated hour, cronsim first offers moments that have passed.
    for local in CronSim(schedule.cron, moment.astimezone(ZoneInfo(schedule.timezone))):
        if (tick := local.astimezone(UTC)) > moment:
            return tick
    return None


def ticks_between(
    schedule: Schedule, first: datetime, before: datetime, most: int
) -> list[datetime]:
    """The last `most` ticks from the tick `first` on, however long ago that was."""
    # Only forwards, so that a clock change is read here exactly as when ticking.
    span = timedelta(minutes=most)
    while True:
        whole = span >= before - first
        tick = first if whole else tick_after(schedule, before - span)
        ticks = []
        while tick and tick < before:
            ticks.append(tick)
            tick = tick_after(schedule, tick)
        if whole or len(ticks) >= most:
            return ticks[-most:]
        span *= 2
