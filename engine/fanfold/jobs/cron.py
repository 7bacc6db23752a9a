"""When a schedule ticks. Moments are in UTC, where they compare rightly across a clock change."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim

from fanfold_contracts.job import Schedule


def tick_after(schedule: Schedule, moment: datetime) -> datetime | None:
    # Started inside a repeated hour, cronsim first offers moments that have passed.
    for local in CronSim(schedule.cron, moment.astimezone(ZoneInfo(schedule.timezone))):
        if (tick := local.astimezone(UTC)) > moment:
            return tick
    return None
