"""The `[[approvals]]`, `[pause_on]`, `[notify]`, `[tracking]` and `[retention]` tables."""

import re
from datetime import timedelta

from fanfold.connectors.http.exchange import IDEMPOTENCY_HEADER
from fanfold_contracts.engine.policies import PROFILES, Event, PauseOn
from fanfold_contracts.engine.retry import Retry
from fanfold_jobs.jobfile.call_tables import CALL_KEYS, read_call
from fanfold_jobs.jobfile.definition import NOTICES, ApprovalRule, Notify, Retention
from fanfold_jobs.jobfile.table import Table, stated
from fanfold_jobs.keys.template_files import TemplateFiles

# About two days, so that a hook which is down over a weekend still hears of everything.
_PATIENT = Retry(attempts=300, first=timedelta(seconds=1), max=timedelta(minutes=10))
_MAX_OUTCOMES = 10**9


def read_approvals(job: Table) -> tuple[ApprovalRule, ...]:
    wanted = "a list of tables, each headed [[approvals]]"
    rules: dict[str, ApprovalRule] = {}
    for number, values in enumerate(job.typed("approvals", list, wanted) or (), start=1):
        if not isinstance(values, dict):
            raise job.wrong("approvals", f"must be {wanted}.")
        table = Table(f"approvals.{number}", values)
        table.allow(ApprovalRule.__struct_fields__)
        name = table.required_name("name")
        if name in rules:
            raise table.wrong("name", f"is {name!r}, as is that of an earlier approval.")
        rules[name] = _approval(Table(f"approvals.{name}", values), name)
    return tuple(rules.values())


def _approval(table: Table, name: str) -> ApprovalRule:
    approvers = table.texts("approvers")
    if approvers == ():
        raise table.wrong("approvers", "must name a token, or be left out to let any approver.")
    if approvers and not all(approver.isprintable() for approver in approvers):
        raise table.wrong("approvers", "must not hold a control character.")
    if "on_timeout" in table and "timeout" not in table:
        raise table.wrong("on_timeout", "needs a timeout.")
    return ApprovalRule(
        name=name,
        when=table.text("when"),
        timeout=table.duration("timeout"),
        **stated(
            per=table.choice("per", ("order", "run")),
            approvers=approvers,
            on_timeout=table.choice("on_timeout", ("approve", "reject")),
        ),
    )


def read_pause_on(table: Table) -> PauseOn:
    table.allow(("auth", "outage", "failed", "unknown", "streak", "min_sample"))
    rules = stated(
        auth=table.typed("auth", bool, "true or false"),
        min_sample=table.number("min_sample", 1, _MAX_OUTCOMES),
    )
    if table.values.get("outage") is False:
        rules["outage"] = None
    elif table.typed("outage", str, 'a duration in quotes, such as "2m", or false') is not None:
        rules["outage"] = table.duration("outage")
    if table.values.get("streak") is False:
        rules["streak"] = None
    elif table.typed("streak", int, "a count such as 100, or false") is not None:
        rules["streak"] = table.number("streak", 1, _MAX_OUTCOMES)
    for outcome in "failed", "unknown":
        if outcome in table:
            rules[f"{outcome}_count"], rules[f"{outcome}_share"] = _count_or_share(table, outcome)
    return PauseOn(**rules)


def _count_or_share(table: Table, key: str) -> tuple[int | None, float | None]:
    given = table.values[key]
    if given is False:
        return None, None
    if type(given) is int and 1 <= given <= _MAX_OUTCOMES:
        return given, None
    share = re.fullmatch(r"([0-9]{1,3}(?:\.[0-9]{1,6})?) *%", str(given))
    if share and 0 < float(share[1]) <= 100:
        return None, float(share[1]) / 100
    raise table.wrong(key, 'must be a count such as 200, a share such as "50%", or false.')


def read_notify(table: Table, files: TemplateFiles) -> Notify:
    table.allow((*CALL_KEYS, "events"))
    call = read_call(table, files, delivers=True, retry=_PATIENT)
    for name in call.headers:
        if name.lower() == IDEMPOTENCY_HEADER.lower():
            raise table.table("headers").wrong(name, "is set by Fanfold, to each notice's key.")
    events = table.texts("events", NOTICES)
    if events == ():
        raise table.wrong("events", "must name an event, or be left out to get them all.")
    return Notify(call=call, **stated(events=events))


def read_tracking(table: Table) -> tuple[Event, ...] | None:
    table.allow(("profile",))
    if isinstance(table.values.get("profile"), list):
        return tuple(map(Event, table.texts("profile", list(Event)) or ()))
    table.typed("profile", str, "a profile's name in quotes, or a list of events")
    profile = table.choice("profile", PROFILES)
    return PROFILES[profile] if profile else None


def read_retention(table: Table) -> Retention:
    table.allow(("tracking", "ledger"))
    tracking, ledger, default = table.duration("tracking"), table.duration("ledger"), Retention()
    if tracking and ledger and tracking > ledger:
        raise table.wrong("tracking", "must not be longer than ledger.")
    return Retention(
        tracking=tracking or min(default.tracking, ledger or default.tracking),
        ledger=ledger or max(default.ledger, tracking or default.ledger),
    )
