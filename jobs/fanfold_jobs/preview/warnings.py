"""What a preview points out although no record would fail of it."""

from collections.abc import Iterable, Iterator

from fanfold.base.suggestions import suggestion
from fanfold_jobs.plan import Plan


def warnings_about(plan: Plan, params: Iterable[str]) -> Iterator[str]:
    """For a plan that has rendered its records."""
    usage = plan.usage
    yield from sorted(usage.warnings)
    if not usage.all_params and not any(it.takes("params") for it in plan.functions):
        for name in params:
            if name not in usage.params:
                yield f"no template uses the parameter {name}{suggestion(name, usage.params)}"
    for key in sorted(usage.shown_in_utc):
        yield (
            f"{key} shows a time in UTC; set timezone at the top of the job,"
            ' as in timezone = "Europe/Berlin", or to "UTC" if that is meant.'
        )
