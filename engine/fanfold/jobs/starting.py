"""Creating a run, and choosing the version of the job that it follows."""

import difflib
from collections.abc import Mapping
from datetime import datetime
from zoneinfo import ZoneInfo

from msgspec import Raw, json

from fanfold.connectors import exact_json
from fanfold_contracts.errors import NotFound, UsageError
from fanfold_contracts.ids import derive_id
from fanfold_contracts.job import Deliver, Job
from fanfold_contracts.limits import PARAMS_BYTES
from fanfold_contracts.signatures import MANAGE_RUN, Run
from fanfold_store import actions, controls, instances, jobs, renewal, runs
from fanfold_store.transaction import Transaction


async def start_run(
    tx: Transaction, name: str, key: str, params: bytes, by: str, at: datetime | None = None
) -> str:
    """The run's date is the day of `at`, or of now, in the job's zone."""
    version, job = await _latest(tx, name)
    run_id = derive_id("run", name, key)
    date = (at or await runs.now(tx)).astimezone(ZoneInfo(job.run_date_zone)).date()
    run = Run(run_id, name, version, date, Raw(params))
    if await runs.add(tx, run, key, has_orders=job.orders is not None):
        await instances.create_root(
            tx, run_id, MANAGE_RUN.service, MANAGE_RUN.name, json.encode(run)
        )
        await _configure(tx, run_id, job)
        await actions.add(tx, run_id, by, "start", f"version {version}")
    return run_id


async def move_to_latest(tx: Transaction, row: runs.Row) -> int:
    version, job = await _latest(tx, row.job)
    if row.has_orders != (job.orders is not None):
        raise UsageError(f"Version {version} of {row.job} adds or drops [orders]; start a new run.")
    await runs.set_version(tx, row.id, version)
    run = Run(row.id, row.job, version, row.date, Raw(row.params))
    await renewal.set_run(tx, row.id, json.encode(run))
    await _configure(tx, row.id, job)
    return version


async def keeps_its_receiver(tx: Transaction, row: runs.Row) -> bool:
    """Whether the latest version delivers to the same place, with the same deduplication."""
    old = json.decode(await jobs.definition(tx, row.job, row.version), type=Job).deliver
    new = (await _latest(tx, row.job))[1].deliver
    return _receiver(old) == _receiver(new)


def encode_params(params: Mapping[str, object] | None) -> bytes:
    try:
        encoded = exact_json.shallow_dumps(dict(sorted((params or {}).items())))
        exact_json.shallow_loads(encoded)  # a program may have nested tuples or dataclasses
    except exact_json.TooDeep as depth:
        raise UsageError(f"The params are {depth}.") from None
    except (TypeError, ValueError) as problem:
        raise UsageError(f"The params are not JSON: {problem}.") from None
    if len(encoded) > PARAMS_BYTES:
        raise UsageError(f"The params are larger than {PARAMS_BYTES:,} bytes.")
    return encoded


def _receiver(deliver: Deliver) -> object:
    python = deliver.call.python
    return deliver.call.url, python and (python.function, python.args), deliver.idempotent


async def _latest(tx: Transaction, name: str) -> tuple[int, Job]:
    if (latest := await jobs.latest(tx, name)) is None:
        near = difflib.get_close_matches(name, await jobs.names(tx), 1)
        advice = f"did you mean {near[0]!r}?" if near else "`fanfold apply` adds one."
        raise NotFound(f"There is no job {name!r}; {advice}")
    return latest[0], json.decode(latest[1], type=Job)


async def _configure(tx: Transaction, run_id: str, job: Job) -> None:
    await controls.configure(tx, run_id, job.tracked, job.name if job.notify else None)
