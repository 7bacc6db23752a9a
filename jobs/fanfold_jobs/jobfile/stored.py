"""Reading a job as it is stored, which an earlier or a later release may have written.

The stored form is the `Job` as JSON. Release 0.1.0 cannot mistake it for one of its own, since it
requires a `call` in `customers` and in `deliver`, and so no field there may have that name.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, ValidationError, convert, json

from fanfold_contracts.engine.errors import FanfoldError
from fanfold_jobs.jobfile.definition import Job
from fanfold_jobs.jobfile.policies import Retention
from fanfold_jobs.jobfile.release_0_1 import from_release_0_1, is_of_release_0_1
from fanfold_jobs.keys.table import fields_of


class NewerJob(FanfoldError):
    """Nothing is wrong with the job, but only a later release can run it."""


class JobOutline(Struct, frozen=True):
    """What housekeeping needs of a stored job. It can be read from a job of any release."""

    retention: Retention = Retention()
    notify: dict[str, Any] | None = None


def stored_outline(definition: bytes) -> JobOutline:
    return json.decode(definition, type=JobOutline)


def stored_job(definition: bytes) -> Job:
    """Raises `NewerJob` rather than ignore a key, which may be one that holds records back."""
    stored = json.decode(definition)
    if is_of_release_0_1(stored):
        stored = from_release_0_1(stored)
    try:
        job = convert(stored, Job)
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
        known = {it.encode_name: getattr(read, it.name) for it in fields_of(type(read))}
        for key, value in stored.items():
            if key in known:
                yield from _unknown_keys(value, known[key], f"{prefix}{key}.")
            elif key != read.__struct_config__.tag_field:
                yield prefix + key
    elif isinstance(read, dict) and isinstance(stored, dict):
        for key, value in stored.items():
            yield from _unknown_keys(value, read[key], f"{prefix}{key}.")
    elif isinstance(read, tuple) and isinstance(stored, list):
        for each, as_read in zip(stored, read, strict=True):
            yield from _unknown_keys(each, as_read, prefix)
