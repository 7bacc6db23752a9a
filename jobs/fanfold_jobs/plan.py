"""A job compiled for running: its templates, and its calls bound to the process's pools."""

import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any
from urllib.parse import unquote

from msgspec import Raw

from fanfold.base import exact_json
from fanfold.base.text import CONTROL
from fanfold.outcomes import Failed, Skipped
from fanfold_contracts.engine.durations import MAX_DURATION
from fanfold_contracts.engine.limits import KEY_CHARACTERS
from fanfold_contracts.engine.retry import wait_after
from fanfold_jobs.calls.endpoint import Endpoint
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.deliveries.kinds import delivery_of
from fanfold_jobs.deliveries.python import PythonDelivery
from fanfold_jobs.jobfile.definition import ApprovalRule, Call, Job
from fanfold_jobs.lookups.http import HttpLookup
from fanfold_jobs.lookups.lookup import Lookup
from fanfold_jobs.lookups.python import PythonLookup
from fanfold_jobs.notify_hook import NOTICE_FIELDS, NotifyHook
from fanfold_jobs.sources.kinds import Source, source_of
from fanfold_jobs.sources.python import PythonSource
from fanfold_jobs.templates.escaping import OutputContext
from fanfold_jobs.templates.expressions import Condition
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.scope import FIXED_FIELDS, Scope, Usage
from fanfold_jobs.templates.text import Text


class ApprovalStep:
    def __init__(self, rule: ApprovalRule, scope: Scope) -> None:
        self.name, self.per, self.approvers = rule.name, rule.per, rule.approvers
        self.timeout = rule.timeout
        self.approve_on_timeout = rule.on_timeout == "approve"
        self._when = Condition(rule.when, scope.knowing("total").at("when")) if rule.when else None

    def wanted(self, variables: Variables, total: int) -> bool:
        """Raises Failed."""
        return self._when is None or self._when.holds({**variables, "total": total})


class Plan:
    """Raises UsageError if a template is wrong. Each part can name what comes before it.

    A `stored` job may be from a release that did not check filters' arguments. A wrong one then
    fails the records that reach it, and the others are sent.
    """

    def __init__(self, job: Job, pools: Pools, *, stored: bool = False) -> None:
        self.job = job
        self.deadline = job.deadline or _default_deadline(job)
        self.secrets: list[str] = []
        self.usage = Usage()

        def endpoint(call: Call, scope: Scope) -> Endpoint:
            compiled = Endpoint(job.name, call, scope, pools)
            self.secrets += compiled.secrets
            return compiled

        fields = FIXED_FIELDS | ({} if job.params is None else {"params": tuple(job.params)})
        known = of_run = Scope(
            "", ("run", "params"), job.files, fields, job.timezone, not stored, self.usage
        )
        self._once_per = Text(job.once_per, known.at("once_per"))

        self.orders: Source | None = None
        if job.orders:
            self.orders = source_of(job.name, job.orders, known.at("orders"), pools)
            self.secrets += self.orders.secrets
            known = known.knowing("order")

        self.approvals = [
            ApprovalStep(
                rule, (known if rule.per == "order" else of_run).at(f"approvals.{rule.name}")
            )
            for rule in job.approvals
        ]

        self.customers = source_of(job.name, job.customers, known.at("customers"), pools)
        self.secrets += self.customers.secrets
        known = known.knowing("customer")
        skip_if = job.customers.skip_if
        self._skip_if = Condition(skip_if, known.at("customers.skip_if")) if skip_if else None

        lookups: list[Lookup] = []
        for lookup in job.lookups:
            scope = known.at(f"lookups.{lookup.name}")
            if lookup.call.python:
                lookups.append(PythonLookup(job.name, lookup, scope, pools))
            else:
                lookups.append(HttpLookup(lookup, endpoint(lookup.call, scope), pools.limiters))
            known = known.knowing(lookup.name)
        self.lookups: Sequence[Lookup] = lookups

        self.delivery = delivery_of(job.name, job.deliver, known.at("deliver"), pools)
        self._url = Text(
            job.deliver.call.url, known.knowing("secret").at("deliver.url"), OutputContext.URL
        )

        self.hook: NotifyHook | None = None
        if job.notify:
            scope = replace(
                of_run, key="notify", variables=("notice",), fixed_fields={"notice": NOTICE_FIELDS}
            )
            self.hook = NotifyHook(job.notify, endpoint(job.notify.call, scope))
        self.secrets += self.delivery.secrets
        # These are compiled in scopes of their own, which know nothing of the job's parameters.
        for key, source in _login_templates(job):
            Text(source, of_run.knowing("secret").at(key))
        self.functions = [
            part.function
            for part in (self.orders, self.customers, *lookups, self.delivery)
            if isinstance(part, PythonSource | PythonLookup | PythonDelivery)
        ]

    def once_scope(self, variables: Variables) -> str | None:
        """The value under which orders are taken once. None if every run takes them anew."""
        if self.job.once_per == "run":
            return None
        value = self._once_per.render(variables).strip()
        if not 0 < len(value) <= KEY_CHARACTERS or CONTROL.search(value):
            raise Failed(
                f"once_per: the value must be one line of 1 to {KEY_CHARACTERS} characters"
            )
        return value

    def skip_reason(self, variables: Variables) -> str | None:
        if self._skip_if and self._skip_if.holds(variables):
            return f"skip_if: {' '.join(self._skip_if.source.split())}"
        return None

    async def render_sample(
        self, variables: dict[str, Any], look_up: Callable[[Lookup, Any], Awaitable[Raw]]
    ) -> tuple[str | None, str | None]:
        """A record's document as a person is shown it. Raises what would end the record."""
        if reason := self.skip_reason(variables):
            raise Skipped(reason)
        for lookup in self.lookups:
            variables[lookup.name] = exact_json.loads(await look_up(lookup, variables))
        return self.delivery.readable(self.delivery.compose(variables, "sample"))

    def destination(self, variables: Variables) -> str:
        """Where a record goes, with each secret's name in its place and no login."""
        if python := self.job.deliver.call.python:
            return python.function
        names = {name: f"secret.{name}" for name in self._url.secrets}
        url = self._url.render({**variables, "secret": names})
        # A value at the very start is a base address, which is not escaped.
        url = re.sub(r"^[^/?#]*", lambda base: unquote(base[0]), url)
        return re.sub(r"//[^/]*@", "//", url, count=1)


def calls_of(job: Job) -> dict[str, Call]:
    """By their keys, the calls that can use `params`."""
    parts = {"orders": job.orders, "customers": job.customers, "deliver": job.deliver}
    calls = {key: part.call for key, part in parts.items() if part}
    return calls | {f"lookups.{lookup.name}": lookup.call for lookup in job.lookups}


def _login_templates(job: Job) -> Iterator[tuple[str, str]]:
    for key, source in ("orders", job.orders), ("customers", job.customers):
        if source and source.query:
            yield f"{key}.database", source.query.database
    for key, call in calls_of(job).items():
        if grant := call.oauth2:
            texts = grant.token_url, grant.client_id, grant.client_secret, grant.scope or ""
            yield from ((f"{key}.auth.oauth2", it) for it in (*texts, *grant.params.values()))


def _default_deadline(job: Job) -> timedelta:
    retries = [lookup.call.retry for lookup in job.lookups] + [job.deliver.call.retry]
    waits = sum(
        wait_after(retry, failed) for retry in retries for failed in range(1, retry.attempts)
    )
    return timedelta(days=1, seconds=min(waits, MAX_DURATION.total_seconds()))
