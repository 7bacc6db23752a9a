"""What a preview points out although no record would fail of it."""

from collections.abc import Iterable, Iterator

from fanfold.base.introspection import signature_of
from fanfold.base.suggestions import suggestion
from fanfold_jobs.calls.importing import import_function
from fanfold_jobs.jobfile.definition import Python
from fanfold_jobs.plan import Plan, calls_of


def warnings_about(plan: Plan, params: Iterable[str]) -> Iterator[str]:
    """For a plan that has rendered its records."""
    usage = plan.usage
    functions = [call.python for call in calls_of(plan.job).values() if call.python]
    if not usage.all_params and not any(map(_takes_params, functions)):
        for name in params:
            if name not in usage.params:
                yield f"no template uses the parameter {name}{suggestion(name, usage.params)}"
    for key in sorted(usage.shown_in_utc):
        yield (
            f"{key} shows a time in UTC; set timezone at the top of the job,"
            ' as in timezone = "Europe/Berlin", or to "UTC" if that is meant.'
        )


def _takes_params(python: Python) -> bool:
    parameters = signature_of(import_function(python)).parameters.values()
    return any(each.name == "params" or each.kind is each.VAR_KEYWORD for each in parameters)
