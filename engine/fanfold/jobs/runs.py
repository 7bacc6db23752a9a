"""Applying jobs, starting their runs, and reading the ledger."""

import difflib
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from secrets import token_hex

from msgspec import Raw, json

from fanfold.client import Client
from fanfold.connectors import exact_json
from fanfold.jobs.summary import summarise
from fanfold_contracts.errors import UsageError
from fanfold_contracts.ids import derive_id
from fanfold_contracts.job import Job
from fanfold_contracts.ledger import Problem, Record, Summary
from fanfold_contracts.limits import KEY_CHARACTERS, NESTING, PARAMS_BYTES
from fanfold_contracts.reasons import storable
from fanfold_contracts.signatures import MANAGE_RUN, Run
from fanfold_contracts.states import RecordState
from fanfold_store import instances, jobs, ledger, runs
from fanfold_store.ledger import Stretch
from fanfold_store.transaction import Transaction

RECORDS_A_QUERY = 5000


class Runs:
    def __init__(self, client: Client) -> None:
        self._run = client._run

    async def apply(self, job: Job) -> int:
        """Store the job for later runs, and return its version."""
        return await self._run(jobs.apply, job.name, json.encode(job))

    async def start(
        self, job: str, key: str | None = None, params: Mapping[str, object] | None = None
    ) -> str:
        """Return the run's id. The same job and key give the same run."""
        key = token_hex(12) if key is None else key
        if not (0 < len(key) <= KEY_CHARACTERS and key == storable(key)):
            raise UsageError(f"A run's key must be text of 1 to {KEY_CHARACTERS} characters.")
        return await self._run(_start, storable(job), key, _encode(params))

    async def unfinished(
        self, job: str, key_prefix: str, params: Mapping[str, object] | None = None
    ) -> str | None:
        """The oldest live run of the job with these params, whose key begins like this."""
        return await self._run(runs.unfinished, job, key_prefix, _encode(params))

    async def end(self, run_id: str, error: str | None) -> Summary:
        """Close the run's ledger. This is the management workflow's last step."""
        await self._run(runs.end, run_id, error)
        return await self.summary(run_id)

    async def summary(self, run_id: str) -> Summary:
        found = await self._run(ledger.standings, [storable(run_id)])
        if not found:
            raise UsageError(f"There is no run {run_id!r}; `fanfold runs` lists them.")
        return summarise(found[0])

    async def recent(self, limit: int = 20) -> list[Summary]:
        ids = await self._run(runs.newest, limit)
        return [summarise(each) for each in await self._run(ledger.standings, ids)]

    async def problems(self, run_id: str, limit: int = 5) -> list[Problem]:
        """The commonest reasons why records or orders did not go out."""
        return await self._run(ledger.problems, run_id, limit)

    async def records(self, run_id: str, state: RecordState | None = None) -> AsyncIterator[Record]:
        """Each order's records as its source listed them, read a few thousand at a time."""
        await self.summary(run_id)
        for stretches in _in_portions(await self._run(ledger.orders, run_id)):
            for record in await self._run(ledger.records, stretches, state):
                yield record


async def _start(tx: Transaction, job: str, key: str, params: bytes) -> str:
    if (latest := await jobs.latest(tx, job)) is None:
        near = difflib.get_close_matches(job, await jobs.names(tx), 1)
        advice = f"did you mean {near[0]!r}?" if near else "`fanfold apply` adds one."
        raise UsageError(f"There is no job {job!r}; {advice}")
    version, definition = latest
    has_orders = json.decode(definition, type=Job).orders is not None
    run_id = derive_id("run", job, key)
    if date := await runs.add(tx, run_id, job, version, key, params, has_orders):
        run = json.encode(Run(run_id, job, version, date, Raw(params)))
        await instances.create_root(tx, run_id, MANAGE_RUN.service, MANAGE_RUN.name, run)
    return run_id


def _encode(params: Mapping[str, object] | None) -> bytes:
    try:
        encoded = exact_json.dumps(dict(sorted((params or {}).items())))
        too_deep = exact_json.nested_past(NESTING, exact_json.loads(encoded), encoded)
    except RecursionError:
        too_deep = True
    except (TypeError, ValueError) as problem:
        raise UsageError(f"The params are not JSON: {problem}.") from None
    if too_deep:
        raise UsageError(f"The params are nested more than {NESTING} deep.")
    if len(encoded) > PARAMS_BYTES:
        raise UsageError(f"The params are larger than {PARAMS_BYTES:,} bytes.")
    return encoded


def _in_portions(orders: Iterable[Stretch]) -> Iterator[list[Stretch]]:
    portion: list[Stretch] = []
    size = 0
    for order in orders:
        for after in range(0, order.last, RECORDS_A_QUERY):
            last = min(after + RECORDS_A_QUERY, order.last)
            portion.append(Stretch(order.fan_out_id, order.order_key, after, last))
            if (size := size + last - after) >= RECORDS_A_QUERY:
                yield portion
                portion, size = [], 0
    if portion:
        yield portion
