"""From a job file to a Job, or to one sentence that says what is wrong with it."""

import re
import tomllib
from pathlib import Path

from fanfold_contracts.engine.errors import UsageError
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.jobfile.call_tables import READ_KEYS, read_call
from fanfold_jobs.jobfile.definition import Job, Lookup
from fanfold_jobs.jobfile.deliver_table import read_deliver
from fanfold_jobs.jobfile.email_table import check_attachments
from fanfold_jobs.jobfile.oversight_tables import (
    read_approvals,
    read_notify,
    read_pause_on,
    read_retention,
    read_tracking,
)
from fanfold_jobs.jobfile.params import resolve_params
from fanfold_jobs.jobfile.params_table import read_params
from fanfold_jobs.jobfile.python_table import read_python
from fanfold_jobs.jobfile.schedule_table import read_schedule, read_timezone
from fanfold_jobs.jobfile.source_tables import read_source
from fanfold_jobs.jobfile.table import Table, stated
from fanfold_jobs.keys.template_files import TemplateFiles, read_text
from fanfold_jobs.plan import Plan
from fanfold_jobs.templates.scope import JINJA_NAMES

_KEYS = (
    *("name", "once_per", "in_flight", "deadline", "orders", "customers", "lookups", "deliver"),
    *("schedule", "approvals", "pause_on", "notify", "tracking", "retention", "timezone", "params"),
)
_TAKEN_NAMES = {
    *("run", "params", "order", "customer", "secret", "reply", "self", *JINJA_NAMES),
    *("true", "false", "none", "True", "False", "None", "and", "or", "not", "in", "is", "if"),
}
_SLIPS = {
    r"=\s*[\u2018-\u201e]|[\u2019\u201c\u201d]\s*$": 'write straight quotes ("), not curly ones',
    r"\xa0": "the line holds a no-break space",
    r'\\[^"\\nt]': "in a path, write / between folders, not \\",
}


def read_job(path: Path) -> Job:
    try:
        values = tomllib.loads(text := read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}{_advice(text, error)}.") from None
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply.") from None
    except ValueError as problem:
        raise UsageError(f"The job file {path} {problem}.") from None
    try:
        job = _job(Table("", values), TemplateFiles(path.parent))
        check_attachments(job)
        _check_scheduled_params(job)
        # Compiling checks every template and path, and opens no connection.
        Plan(job, Pools())
    except UsageError as problem:
        raise UsageError(f"{path}: {problem}") from None
    return job


def _advice(text: str, error: tomllib.TOMLDecodeError) -> str:
    number = re.search(r"at line ([0-9]+)", str(error))
    line = text.split("\n")[int(number[1]) - 1] if number else ""
    return next((f"; {advice}" for slip, advice in _SLIPS.items() if re.search(slip, line)), "")


def _check_scheduled_params(job: Job) -> None:
    if job.schedule:
        try:
            resolve_params(job, job.schedule.params)
        except UsageError as problem:
            raise UsageError(f"schedule.params does not fit [params]. {problem}") from None


def _job(table: Table, files: TemplateFiles) -> Job:
    table.allow(_KEYS)
    name = table.required_name("name")
    once_per = table.text("once_per")
    if once_per not in (None, "ever", "run") and not re.search(r"\{[{%]", once_per):
        raise table.wrong("once_per", 'must be "ever", "run" or a template like "{{ run.date }}".')
    for required in "customers", "deliver":
        if required not in table:
            raise UsageError(f"[{required}] is missing.")
    orders, lookups = table.table("orders"), table.table("lookups")
    zone, schedule = read_timezone(table), table.table("schedule")
    return Job(
        name=name,
        timezone=zone,
        params=read_params(table.table("params")) if "params" in table else None,
        orders=read_source(orders, files, may_skip=False) if "orders" in table else None,
        customers=read_source(table.table("customers"), files, may_skip=True),
        lookups=tuple(_lookup(lookups, each, files) for each in lookups.values),
        deliver=read_deliver(table.table("deliver"), files),
        deadline=table.duration("deadline"),
        schedule=read_schedule(schedule, once_per, zone) if "schedule" in table else None,
        approvals=read_approvals(table),
        pause_on=read_pause_on(table.table("pause_on")),
        notify=read_notify(table.table("notify"), files) if "notify" in table else None,
        retention=read_retention(table.table("retention")),
        files=files.contents,
        **stated(
            once_per=once_per,
            in_flight=table.number("in_flight", 1, 1_000_000),
            tracked=read_tracking(table.table("tracking")),
        ),
    )


def _lookup(lookups: Table, name: str, files: TemplateFiles) -> Lookup:
    if name in _TAKEN_NAMES:
        raise lookups.wrong(name, "needs another name, as templates already use this one.")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise lookups.wrong(name, "becomes a variable, so its name takes letters, digits and '_'.")
    table = lookups.table(name)
    if "python" in table:
        call = read_python(table, files, ("cache", "format"))
    else:
        table.allow((*READ_KEYS, "cache", "format", "python"))
        call = read_call(table, files)
    return Lookup(
        name=name,
        call=call,
        cache=table.duration("cache"),
        **stated(format=table.choice("format", ("json", "text", "bytes"))),
    )
