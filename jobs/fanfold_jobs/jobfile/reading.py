"""From a job file to a Job, or to one sentence that says what is wrong with it."""

import re
import tomllib
from pathlib import Path

from fanfold_contracts.engine.errors import UsageError
from fanfold_jobs.assets import read_text
from fanfold_jobs.jobfile.definition import Job
from fanfold_jobs.jobfile.params import resolve_params
from fanfold_jobs.keys.given import Given
from fanfold_jobs.keys.reader import read
from fanfold_jobs.keys.template_files import TemplateFiles

_TYPING_MISTAKES = {
    r"=\s*[\u2018-\u201e]|[\u2019\u201c\u201d]\s*$": 'write straight quotes ("), not curly ones',
    r"\xa0": "the line holds a no-break space",
    r'\\[^"\\nt]': "in a path, write / between folders, not \\",
}


def parse_job(path: Path) -> Job:
    """Check the file's keys. Its templates are checked when the job is compiled."""
    try:
        values = tomllib.loads(text := read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}{_advice(text, error)}.") from None
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply.") from None
    except ValueError as problem:
        raise UsageError(f"The job file {path} {problem}.") from None
    try:
        job: Job = read(Job, Given("", values, TemplateFiles(path.parent)))
        _check_scheduled_params(job)
    except UsageError as problem:
        raise UsageError(f"{path}: {problem}") from None
    return job


def _advice(text: str, error: tomllib.TOMLDecodeError) -> str:
    number = re.search(r"at line ([0-9]+)", str(error))
    line = text.split("\n")[int(number[1]) - 1] if number else ""
    return next(
        (f"; {advice}" for pattern, advice in _TYPING_MISTAKES.items() if re.search(pattern, line)),
        "",
    )


def _check_scheduled_params(job: Job) -> None:
    if job.schedule:
        try:
            resolve_params(job, job.schedule.params)
        except UsageError as problem:
            raise UsageError(f"schedule.params does not fit [params]. {problem}") from None
