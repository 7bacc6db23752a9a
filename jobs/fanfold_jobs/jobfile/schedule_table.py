"""The `[schedule]` table."""

from datetime import UTC, datetime
from zoneinfo import available_timezones

from cronsim import CronSimError

from fanfold.base.suggestions import nearest
from fanfold_contracts.engine.errors import UsageError
from fanfold_jobs.jobfile.cron import tick_after
from fanfold_jobs.jobfile.definition import Schedule
from fanfold_jobs.jobfile.params_table import as_params
from fanfold_jobs.jobfile.table import Table, stated

_FIELDS = 'five fields (minute, hour, day, month, weekday), such as "0 6 * * 1-5"'


def read_schedule(table: Table, once_per: str | None, job_zone: str | None) -> Schedule:
    table.allow(Schedule.__struct_fields__)
    overlap = table.choice("overlap", ("allow", "skip"))
    schedule = Schedule(
        cron=" ".join(table.required_text("cron").split()),
        params=as_params(table.table("params")),
        **stated(
            timezone=read_timezone(table) or job_zone,
            catch_up=table.duration("catch_up"),
            # Two such runs at once would both send to everyone.
            overlap=overlap or ("skip" if once_per == "run" else None),
        ),
    )
    _check_cron(table, schedule)
    if once_per is None:
        raise UsageError(
            'once_per is missing, and a scheduled job must state it: "ever" sends to each only'
            ' once, "run" at every tick, and a template like "{{ run.date }}" once for each value.'
        )
    return schedule


def _check_cron(table: Table, schedule: Schedule) -> None:
    # cronsim would take a sixth field, for seconds, at the front, where others put it last.
    if len(schedule.cron.split()) != 5:
        raise table.wrong("cron", f"must have {_FIELDS}.")
    try:
        first = tick_after(schedule, datetime.now(UTC))
    except (CronSimError, ValueError) as problem:
        raise table.wrong("cron", f"has a {str(problem).lower()}; it takes {_FIELDS}.") from None
    if first is None:
        raise table.wrong("cron", "matches no day that will ever come.")


def read_timezone(table: Table) -> str | None:
    if (name := table.text("timezone")) is None:
        return None
    # "localtime" is whatever each machine is set to, so replicas could disagree about it.
    zones = available_timezones() - {"localtime"}
    if name in zones:
        return name
    spelled = {part.lower(): zone for zone in sorted(zones) for part in (zone, zone.split("/")[-1])}
    ending = f"; did you mean {spelled[close]}?" if (close := nearest(name, spelled)) else "."
    raise table.wrong("timezone", f'must be a zone such as "Europe/Berlin", not {name!r}{ending}')
