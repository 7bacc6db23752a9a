"""The `[schedule]` table, and when it ticks. Moments are in UTC, where no hour repeats."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from fanfold.base.suggestions import nearest
from fanfold_jobs.jobfile.params_table import read_values
from fanfold_jobs.keys.given import Given
from fanfold_jobs.keys.reader import read
from fanfold_jobs.keys.table import Reader, Table, doc
from fanfold_jobs.keys.values import Duration

_FIELDS = 'five fields (minute, hour, day, month, weekday), such as "0 6 * * 1-5"'


def _zone(given: Given) -> str:
    name: str = read(str, given)
    # "localtime" is whatever each machine is set to, so replicas could disagree about it.
    zones = available_timezones() - {"localtime"}
    if name in zones:
        return name
    spelled = {part.lower(): zone for zone in sorted(zones) for part in (zone, zone.split("/")[-1])}
    ending = f"; did you mean {spelled[close]}?" if (close := nearest(name, spelled)) else "."
    raise given.wrong(f'must be a zone such as "Europe/Berlin", not {name!r}{ending}')


def _cron(given: Given) -> str:
    # cronsim would take a sixth field, for seconds, at the front, where others put it last.
    if len(fields := read(str, given).split()) != 5:
        raise given.wrong(f"must have {_FIELDS}.")
    try:
        first = tick_after(Schedule(cron=" ".join(fields)), datetime.now(UTC))
    except (CronSimError, ValueError) as problem:
        raise given.wrong(f"has a {str(problem).lower()}; it takes {_FIELDS}.") from None
    if first is None:
        raise given.wrong("matches no day that will ever come.")
    return " ".join(fields)


Zone = Annotated[str, Reader(_zone), doc("An IANA name.", examples=["Europe/Berlin"])]


class Schedule(Table, frozen=True, kw_only=True):
    """When a job's runs start. The armed schedule has its own row, in this form since 0.1.0."""

    cron: Annotated[
        str, Reader(_cron), doc("Minute, hour, day, month, weekday.", examples=["0 6 * * 1-5"])
    ]
    timezone: Zone = "UTC"
    catch_up: Annotated[Duration, doc("An older tick is recorded as missed.")] = timedelta(hours=1)
    overlap: Annotated[
        Literal["allow", "skip"], doc("Whether a tick runs beside an earlier run.")
    ] = "allow"
    params: Annotated[dict[str, Any], Reader(read_values), doc("The params of these runs.")] = {}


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
