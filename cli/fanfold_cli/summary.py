"""A run's summary, in words."""

from collections.abc import Iterator

from fanfold.jobs import Runs
from fanfold_cli import output
from fanfold_cli.text import counted
from fanfold_contracts.ledger import Problem, Summary
from fanfold_contracts.states import RecordState


async def print_summary(runs: Runs, summary: Summary) -> None:
    problems = await runs.problems(summary.id)
    output.result(summary, describe(summary, problems))


def describe(summary: Summary, problems: list[Problem]) -> Iterator[str]:
    state = summary.state.replace("_", " ")
    if summary.ended_at:
        seconds = (summary.ended_at - summary.started_at).total_seconds()
        state += f" after {seconds:,.1f} s"
        if summary.sent > 10 * seconds > 0:
            state += f", at {summary.sent / seconds:,.0f} records a second"
    yield f"Run {summary.id} of {summary.job}: {state}."
    records = _counts(summary, list(RecordState))
    yield counted(summary.total, "record") + (f": {records}." if records else ".")
    if summary.orders:
        orders = _counts(summary.orders, ["pending", "completed", "failed", "skipped", "cancelled"])
        yield counted(summary.orders.total, "order") + (f": {orders}." if orders else ".")
    if summary.already_taken:
        taken = counted(summary.already_taken, "order" if summary.orders else "customer")
        yield f"Left out {taken} that an earlier run took (the job's once_per decides this)."
    if summary.duplicates:
        yield f"Dropped {counted(summary.duplicates, 'exact repeat')} that a source listed."
    if summary.error:
        yield f"Error: {summary.error}"
    if problems:
        yield "Main problems:"
        for problem in problems:
            yield f"  {problem.count:,} {problem.state}: {problem.reason}"
    if summary.unknown:
        yield "An unknown record may or may not have arrived; it is not sent again unasked."
    if summary.failed or summary.unknown:
        yield f"Every record: fanfold report {summary.id}"


def _counts(counts: object, states: list[str]) -> str:
    return ", ".join(f"{n:,} {state}" for state in states if (n := getattr(counts, state)))
