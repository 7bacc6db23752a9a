"""A job's run up to the point of delivery, in this process, with no store and nothing sent."""

import asyncio
from collections.abc import Mapping
from contextlib import aclosing
from datetime import datetime
from zoneinfo import ZoneInfo

from msgspec import Raw

from fanfold.outcomes import Failed, Skipped, Unauthorized
from fanfold_contracts.engine.pages import Row
from fanfold_contracts.jobs.preview import Preview, Rendered
from fanfold_contracts.jobs.signatures import Run
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.calls.secrets import read_secret
from fanfold_jobs.jobfile.definition import Job
from fanfold_jobs.jobfile.params import resolve_params
from fanfold_jobs.plan import Plan
from fanfold_jobs.preview.local_reader import LocalReader, RetriesExhausted
from fanfold_jobs.preview.warnings import warnings_about
from fanfold_jobs.runs.starting import encode_params
from fanfold_jobs.validation import check_functions
from fanfold_jobs.variables import Variables

RECORDS_AT_ONCE = 100
# A system that is down or refuses the login would do the same for all the rest.
MAX_REFUSED_IN_A_ROW = 100


async def preview(
    job: Job, params: Mapping[str, object] | None = None, *, show: int = 3, everyone: bool = False
) -> Preview:
    """Render the first `show` documents. With `everyone`, go on to count all that would fail."""
    check_functions(job)
    if job.schedule:
        params = {**job.schedule.params, **(params or {})}
    params = resolve_params(job, params or {})
    today = datetime.now(ZoneInfo(job.run_date_zone)).date()
    run = Run("preview", job.name, 0, today, Raw(encode_params(params)))
    async with Pools() as pools:
        plan = Plan(job, pools)
        found = await _DryRun(plan, LocalReader(pools.limiters), run, show, everyone).run()
    found.warnings += warnings_about(plan, params)
    return found


class _DryRun:
    """Reads the sources and renders records until it has seen enough, counting what it finds."""

    def __init__(
        self, plan: Plan, reader: LocalReader, run: Run, show: int, everyone: bool
    ) -> None:
        self._plan, self._run, self._show, self._everyone = plan, run, show, everyone
        self._found = Preview(job=run.job)
        self._reader = reader
        self._refused_in_a_row = 0
        self._has_delivery_secrets = True

    async def run(self) -> Preview:
        found, plan = self._found, self._plan
        for name in dict.fromkeys(plan.secrets):
            try:
                read_secret(name)
            except Failed as problem:
                found.missing_secrets.append(str(problem))
                self._has_delivery_secrets &= name not in plan.delivery.secrets
        try:
            orders = [Row(None, b"null")]
            if plan.orders:
                orders = [row async for row in self._reader.rows(plan.orders, Variables(self._run))]
                self._reader.duplicates = 0
        except Failed as failure:
            found.fail_source(None, str(failure))
            return found
        for order in orders:
            if self._seen_enough:
                found.whole = False
                break
            found.orders += 1
            ready_before = found.ready
            try:
                await self._order(order)
            except Failed as failure:
                found.fail_source(order.key, str(failure))
                found.cancelled += found.ready - ready_before
                found.ready = ready_before
        found.duplicates = self._reader.duplicates
        found.gave_up = not found.whole and self._refused_in_a_row >= MAX_REFUSED_IN_A_ROW
        return found

    @property
    def _seen_enough(self) -> bool:
        found = self._found
        seen = len(found.documents) + found.failed + found.failed_sources
        refused = self._refused_in_a_row >= MAX_REFUSED_IN_A_ROW
        return refused or (not self._everyone and seen >= self._show)

    async def _order(self, order: Row) -> None:
        if order.problem:
            raise Failed(order.problem)
        variables = Variables(self._run, order=Raw(order.data))
        self._plan.once_scope(variables)
        batch: list[Row] = []
        async with aclosing(self._reader.rows(self._plan.customers, variables)) as customers:
            async for customer in customers:
                if self._seen_enough:
                    self._found.whole = False
                    return
                batch.append(customer)
                if len(batch) == (RECORDS_AT_ONCE if self._everyone else 1):
                    await self._records(order, batch)
                    batch = []
        await self._records(order, batch)

    async def _records(self, order: Row, customers: list[Row]) -> None:
        found = self._found
        outcomes = await asyncio.gather(*(self._record(order, each) for each in customers))
        for customer, outcome in zip(customers, outcomes, strict=True):
            found.total += 1
            if isinstance(outcome, Skipped):
                found.skipped += 1
            elif isinstance(outcome, Failed):
                found.fail_record(order.key, customer.key, str(outcome))
                self._refused_in_a_row += isinstance(outcome, Unauthorized | RetriesExhausted)
            else:
                found.ready += 1
                self._refused_in_a_row = 0
                if len(found.documents) < self._show:
                    found.documents.append(outcome)

    async def _record(self, order: Row, customer: Row) -> Rendered | Failed | Skipped:
        if customer.problem:
            return Failed(customer.problem)
        variables = Variables(self._run, order=Raw(order.data), customer=Raw(customer.data))
        try:
            content_type, body = await self._plan.render_sample(variables, self._reader.look_up)
            if self._has_delivery_secrets:
                self._plan.delivery.check(variables)
            to = self._plan.delivery.destination(variables)
        except (Failed, Skipped) as outcome:
            return outcome
        return Rendered(order.key, customer.key, to, content_type, body)
