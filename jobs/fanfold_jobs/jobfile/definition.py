"""A job file once it has been read. Runs keep it as JSON, so a new field needs a default.

Defaults are left out of that JSON, so that an older replica refuses only the jobs that use a key
which it lacks. A default can therefore never change.

A template is its source text, or `{"file": name}` for the text under that name in `Job.files`.
"""

from datetime import timedelta
from typing import Any, Literal

from msgspec import UNSET, Struct

from fanfold.connectors.files.options import FileOptions
from fanfold.connectors.http.exchange import IDEMPOTENCY_HEADER
from fanfold.connectors.http.oauth2 import OAuth2
from fanfold.connectors.mail.limits import Email
from fanfold_contracts.engine.policies import PROFILES, Event, PauseOn
from fanfold_contracts.engine.retry import Retry

NOTICES = ("approval_wanted", "paused", "tick_missed", "order_ended", "run_ended")


class Basic(Struct, frozen=True, kw_only=True, omit_defaults=True):
    user: str
    password: str


class Python(Struct, frozen=True, kw_only=True, omit_defaults=True):
    function: str
    """As `module:name`."""
    folder: str
    """The job file's, which a replica may not have."""
    args: dict[str, Any] = {}


class Call(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A request to an outside system. It has at most one of `json`, `form` and `body`."""

    url: str = ""
    """Empty for a path, a query or a function."""
    python: Python | None = None
    basic: Basic | None = None
    oauth2: OAuth2 | None = None
    method: str = "GET"
    headers: dict[str, str] = {}
    json: Any = None
    form: dict[str, Any] | None = None
    body: str | dict[str, str] | None = None
    content_type: str | None = None
    timeout: timedelta = timedelta(seconds=30)
    retry: Retry = Retry()
    concurrency: int = 100
    rate: float | None = None
    """Calls a second, over all replicas."""
    retry_if: str | None = None
    """For a source or a lookup: a condition over the reply. A delivery has `ReplyRules`."""


class Next(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How a source gets from one page to the following one."""

    style: Literal["link", "url", "cursor", "page", "offset"] = "link"
    path: str | None = None
    """JMESPath of the cursor or the URL in a reply."""
    param: str | None = None
    in_body: bool = False
    only_while: str | None = None


class Expect(Struct, frozen=True, kw_only=True, omit_defaults=True):
    min: int = 0
    max: int | None = None


class Query(Struct, frozen=True, kw_only=True, omit_defaults=True):
    database: str
    sql: str | dict[str, str]


class Source(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """JSON over HTTP, unless it has a `file` or a `query`, or its call is a function's."""

    call: Call
    file: FileOptions | None = None
    query: Query | None = None
    items: str | None = None
    key: str = "id"
    next: Next = Next()
    expect: Expect = Expect()
    skip_if: str | None = None


class Lookup(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    call: Call
    cache: timedelta | None = None
    format: Literal["json", "text", "bytes"] = "json"


class Idempotent(Struct, frozen=True, kw_only=True, omit_defaults=True):
    header: str = IDEMPOTENCY_HEADER
    remembered: timedelta = timedelta(hours=24)
    quoted: bool | None = None
    """None quotes the key only in the standard header."""


class ReplyRules(Struct, frozen=True, kw_only=True, omit_defaults=True):
    ok_if: str | None = None
    skip_if: str | None = None
    retry_if: str | None = None
    id: str | None = None
    unknown_if: str | None = None
    pause_if: str | None = None


class Deliver(Struct, frozen=True, kw_only=True, omit_defaults=True):
    call: Call
    idempotent: Idempotent | None = None
    reply: ReplyRules = ReplyRules()
    email: Email | None = None
    reuse: bool = True
    ehlo: str | None = None


class Schedule(Struct, frozen=True, kw_only=True, omit_defaults=True):
    cron: str
    timezone: str = "UTC"
    catch_up: timedelta = timedelta(hours=1)
    overlap: Literal["allow", "skip"] = "allow"
    params: dict[str, Any] = {}


class ApprovalRule(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    per: Literal["order", "run"] = "order"
    when: str | None = None
    approvers: tuple[str, ...] = ()
    """Token names. Empty means any approver."""
    timeout: timedelta | None = None
    on_timeout: Literal["approve", "reject"] = "reject"


class Notify(Struct, frozen=True, kw_only=True, omit_defaults=True):
    call: Call
    events: tuple[str, ...] = NOTICES


class Retention(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Both count from the end of a run."""

    tracking: timedelta = timedelta(days=30)
    ledger: timedelta = timedelta(days=400)


class Param(Struct, frozen=True, kw_only=True, omit_defaults=True):
    default: Any = UNSET
    """Unset for a parameter that each start must give."""
    description: str | None = None


class Job(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    timezone: str | None = None
    params: dict[str, Param] | None = None
    """None takes any parameters."""
    once_per: str = "ever"
    in_flight: int = 2000
    deadline: timedelta | None = None
    orders: Source | None = None
    customers: Source
    lookups: tuple[Lookup, ...] = ()
    deliver: Deliver
    schedule: Schedule | None = None
    approvals: tuple[ApprovalRule, ...] = ()
    pause_on: PauseOn = PauseOn()
    notify: Notify | None = None
    tracked: tuple[Event, ...] = PROFILES["errors"]
    retention: Retention = Retention()
    files: dict[str, str] = {}

    @property
    def run_date_zone(self) -> str:
        return self.timezone or (self.schedule.timezone if self.schedule else "UTC")
