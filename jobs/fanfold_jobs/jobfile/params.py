"""Checking a run's parameters against the job's `[params]`."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec import UNSET, DecodeError

from fanfold.base import exact_json
from fanfold.base.suggestions import nearest
from fanfold_contracts.engine.errors import UsageError
from fanfold_jobs.jobfile.definition import Job
from fanfold_jobs.jobfile.params_table import Param

_KINDS = {
    bool: "true or false",
    int: "a number",
    float: "a number",
    exact_json.Written: "a number",
    list: "a JSON list",
    dict: "a JSON object",
}


def resolve_params(job: Job, given: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters that a run gets: those given, and the defaults of the others."""
    if (declared := job.params) is None:
        return dict(given)
    if unknown := [name for name in given if name not in declared]:
        close = nearest(unknown[0], declared)
        advice = f"did you mean {close!r}?" if close else f"it has {', '.join(declared) or 'none'}."
        raise UsageError(f"The job {job.name} has no parameter {unknown[0]!r}; {advice}")
    if missing := [
        f"{name!r} ({param.description})" if param.description else repr(name)
        for name, param in declared.items()
        if name not in given and param.default is UNSET
    ]:
        noun = "parameter" if len(missing) == 1 else "parameters"
        raise UsageError(f"The job {job.name} needs the {noun} {', '.join(missing)}.")
    return {
        name: _converted(name, param, given[name]) if name in given else param.default
        for name, param in sorted(declared.items())
    }


def _converted(name: str, param: Param, value: object) -> object:
    """A command line gives only text, and the text "false" would count as true in a template."""
    kind = _KINDS.get(type(param.default))
    if kind is None or not isinstance(value, str):
        return value
    text = value.lower() if isinstance(param.default, bool) else value
    with suppress(DecodeError, UnicodeError, exact_json.TooDeep):
        parsed = exact_json.shallow_loads(text.encode())
        if _KINDS.get(type(parsed)) == kind:
            return parsed
    raise UsageError(f"The parameter {name!r} must be {kind}, as its default is, not {value!r}.")
