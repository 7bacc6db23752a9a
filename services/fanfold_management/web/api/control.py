"""What an operator does to a run. Each action is audited under the token's name."""

from typing import Literal

from msgspec import Struct, field

from fanfold.jobs import Runs
from fanfold_contracts.access import Role
from fanfold_contracts.ledger import Summary
from fanfold_management.web.paging import Input
from fanfold_management.web.routes import Call, Routes

routes = Routes("control")


class Resume(Input, frozen=True):
    latest: bool = False


class Retry(Input, frozen=True):
    unknown: bool = False
    cancelled: bool = False
    only: str | None = None
    latest: bool = False


class Retried(Struct, frozen=True):
    """`retried` counts records and orders."""

    retried: int
    run: Summary


class Resolve(Input, frozen=True):
    only: str
    outcome: Literal["sent", "failed"] = field(name="as")
    order: str | None = None


@routes.post("/runs/{run}/pause", Role.OPERATOR)
async def pause_run(call: Call, run: str) -> Summary:
    """Pause a run."""
    runs = Runs(call.client)
    await runs.pause(run, by=call.token.name)
    return await runs.summary(run)


@routes.post("/runs/{run}/resume", Role.OPERATOR)
async def resume_run(call: Call, run: str, body: Resume) -> Summary:
    """Resume a paused run.

    `latest` takes the job as applied now for what is not yet sent.
    """
    runs = Runs(call.client)
    await runs.resume(run, by=call.token.name, latest=body.latest)
    return await runs.summary(run)


@routes.post("/runs/{run}/cancel", Role.OPERATOR)
async def cancel_run(call: Call, run: str) -> Summary:
    """Cancel what a run has not yet sent."""
    runs = Runs(call.client)
    await runs.cancel(run, by=call.token.name)
    return await runs.summary(run)


@routes.post("/runs/{run}/retry", Role.OPERATOR)
async def retry_run(call: Call, run: str, body: Retry) -> Retried:
    """Try again what failed in a run that has ended.

    `unknown` also sends again what may have arrived already.
    """
    runs = Runs(call.client)
    retried = await runs.retry(
        run,
        by=call.token.name,
        unknown=body.unknown,
        cancelled=body.cancelled,
        only=body.only,
        latest=body.latest,
    )
    return Retried(retried, await runs.summary(run))


@routes.post("/runs/{run}/resolve", Role.OPERATOR)
async def resolve_record(call: Call, run: str, body: Resolve) -> Summary:
    """Settle a record whose outcome is unknown."""
    runs = Runs(call.client)
    sent = body.outcome == "sent"
    await runs.resolve(run, by=call.token.name, only=body.only, sent=sent, order=body.order)
    return await runs.summary(run)
