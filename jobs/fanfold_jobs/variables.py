"""The values that a job's templates can name."""

from typing import Any

from msgspec import Raw

from fanfold.base import exact_json
from fanfold_contracts.jobs.signatures import Run
from fanfold_jobs.calls.file import File
from fanfold_jobs.calls.shared_json import shared_value


class Variables(dict[str, Any]):
    """`run`, `params`, and the JSON values that are added."""

    def __init__(self, run: Run, order: Raw | None = None, customer: Raw | None = None) -> None:
        super().__init__(run={"id": run.id, "date": run.date})
        self.add("params", run.params)
        if order is not None:
            self.add("order", order)
        if customer is not None:
            self["customer"] = exact_json.loads(customer)

    def add(self, name: str, value: Raw | File) -> None:
        self[name] = value if isinstance(value, File) else shared_value(bytes(value))
