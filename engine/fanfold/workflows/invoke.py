"""One pass through a workflow's function, and what it comes to."""

from __future__ import annotations

import asyncio
import logging
from typing import TYPE_CHECKING, Any

from fanfold.base import values
from fanfold.outcomes import Failed, MissingCode, outcome_of
from fanfold.workflows.app import Workflow
from fanfold.workflows.context import Context
from fanfold_contracts.engine.limits import RECORD_BYTES
from fanfold_contracts.engine.policies import Event
from fanfold_contracts.engine.reasons import describe, storable
from fanfold_contracts.engine.states import Outcome
from fanfold_store.instances.instances import End, Restart

if TYPE_CHECKING:
    from fanfold.workflows.execution import Execution

log = logging.getLogger(__name__)

# Twice among others, then three times alone.
MAX_RECOVERIES = 5


class Restarting(BaseException):
    """Raised by `ctx.restart`."""


async def invoke(execution: Execution) -> End | Restart:
    instance, app = execution.instance, execution.runtime.app
    if (workflow := app._workflows.get(instance.workflow)) is None:
        execution.park(f"The {app.name} service has no workflow {instance.workflow}.")
    execution.track(Event.RESUMED if instance.journal or instance.recoveries else Event.STARTED)
    try:
        if instance.recoveries >= MAX_RECOVERIES:
            execution.track(Event.UNHEALTHY)
            raise Failed("Unhealthy: its process died three times while running it alone.")
        context = Context(execution)
        if instance.input or not workflow.arguments:
            arguments = _arguments(execution, workflow)
        else:
            arguments = [await context.conversation.receive("(input)", workflow.arguments[0].type)]
        result = await workflow.function(context, *arguments)
        encoded = None if result is None else values.encode(result, "The result", RECORD_BYTES)
    except (Exception, asyncio.CancelledError, SystemExit, Restarting, BaseExceptionGroup) as error:
        execution.check_open()
        if execution.next_life and not isinstance(error, Exception):
            return execution.next_life
        if isinstance(error, MissingCode):
            execution.park(str(error))
        if outcome := outcome_of(error):
            return end_as(execution, outcome, str(error))
        log.exception(
            "The workflow %s failed in instance %s.", instance.workflow, instance.fence.id
        )
        execution.track(Event.UNHANDLED_EXCEPTION, describe(error))
        return end_as(execution, Outcome.FAILED, describe(error))
    return End(instance.fence.id, Outcome.COMPLETED, execution.journal.attempts, encoded, None)


def end_as(execution: Execution, outcome: Outcome, reason: str) -> End:
    outcome = Outcome.UNKNOWN if execution.journal.in_doubt else outcome
    return End(execution.fence.id, outcome, execution.journal.attempts, None, storable(reason))


def _arguments(execution: Execution, workflow: Workflow) -> list[Any]:
    instance = execution.instance
    given = zip(workflow.arguments, (instance.input, instance.shared or b"null"), strict=False)
    try:
        return [values.decode(decoder, encoded, "The input") for decoder, encoded in given]
    except Failed as mismatch:
        # An input that has fitted before is not the caller's mistake.
        if instance.journal or instance.restarts:
            execution.park(str(mismatch))
        raise
