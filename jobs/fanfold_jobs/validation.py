"""Checking a job before it is stored or run: its templates, its secrets and its functions."""

from pathlib import Path

from msgspec import structs

from fanfold.outcomes import Failed
from fanfold_contracts.engine.errors import UsageError
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.calls.secrets import read_secrets
from fanfold_jobs.documents import renderer
from fanfold_jobs.jobfile.definition import Job
from fanfold_jobs.jobfile.reading import parse_job
from fanfold_jobs.plan import Plan


def read_job(path: Path) -> Job:
    """Raises `UsageError`, with one sentence that says what is wrong with the file."""
    job = parse_job(path)
    try:
        # Compiling checks every template and path, and opens no connection.
        assets = Plan(job, Pools(), folder=path.parent).assets
    except UsageError as problem:
        raise UsageError(f"{path}: {problem}") from None
    return structs.replace(job, files=assets.templates, resources=assets.resources)


def check_secrets(job: Job) -> None:
    try:
        read_secrets(Plan(job, Pools()).secrets)
    except Failed as problem:
        raise UsageError(f"The job {job.name} needs a secret, but {problem}.") from None


def check_functions(job: Job) -> None:
    """Import what the job names with `python`, which runs those modules."""
    if job.documents and not renderer.is_installed():
        raise UsageError(renderer.NOT_INSTALLED)
    for function in Plan(job, Pools()).functions:
        try:
            function.load()
        except Failed as problem:
            raise UsageError(str(problem)) from None
