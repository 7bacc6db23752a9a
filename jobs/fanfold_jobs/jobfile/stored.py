"""Reading a job as it is stored, which a later release may have written."""

from collections.abc import Iterator

from msgspec import Struct, ValidationError, json

from fanfold_contracts.engine.errors import FanfoldError
from fanfold_jobs.jobfile.definition import Job


class NewerJob(FanfoldError):
    """Nothing is wrong with the job, but only a later release can run it."""


def stored_job(definition: bytes) -> Job:
    """Raises `NewerJob` rather than ignore a key, which may be one that holds records back."""
    stored = json.decode(definition)
    try:
        job = json.decode(definition, type=Job)
        unknown = ", ".join(_unknown_keys(stored, job, ""))
    except ValidationError as problem:
        unknown = f"a value ({problem})"
    if unknown:
        raise NewerJob(
            f"The stored job {stored['name']} has {unknown}, which this release does not know;"
            " upgrade Fanfold here."
        )
    return job


def _unknown_keys(stored: object, read: object, prefix: str) -> Iterator[str]:
    if isinstance(read, Struct) and isinstance(stored, dict):
        for key, value in stored.items():
            if key in read.__struct_fields__:
                yield from _unknown_keys(value, getattr(read, key), f"{prefix}{key}.")
            else:
                yield prefix + key
    elif isinstance(read, dict) and isinstance(stored, dict):
        for key, value in stored.items():
            yield from _unknown_keys(value, read[key], f"{prefix}{key}.")
    elif isinstance(read, tuple) and isinstance(stored, list):
        for each, as_read in zip(stored, read, strict=True):
            yield from _unknown_keys(each, as_read, prefix)
