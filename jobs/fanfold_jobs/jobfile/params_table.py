"""The `[params]` table, and parameters' values as a job file gives them."""

import json
from datetime import date, time
from typing import Any

from msgspec import UNSET

from fanfold.base import exact_json
from fanfold_contracts.engine.errors import UsageError
from fanfold_contracts.engine.limits import PARAMS_BYTES
from fanfold_jobs.jobfile.definition import Param
from fanfold_jobs.jobfile.table import Table


def read_params(table: Table) -> dict[str, Param]:
    declared = {}
    for name in table.values:
        table.typed(name, dict, 'a table, such as { default = "north" }, or {} to require a value')
        declared[name] = table.table(name)
        declared[name].allow(Param.__struct_fields__)
    given = {name: it.values["default"] for name, it in declared.items() if "default" in it}
    defaults = as_params(Table(table.name, given))
    return {
        name: Param(default=defaults.get(name, UNSET), description=it.text("description"))
        for name, it in declared.items()
    }


def as_params(table: Table) -> dict[str, Any]:
    """The table's values as JSON data, within the limits of a run's parameters."""
    try:
        text = json.dumps(dict(sorted(table.values.items())), allow_nan=False, default=_as_text)
    except ValueError:
        raise UsageError(f"{table.name} must hold only finite numbers.") from None
    params: dict[str, Any] = json.loads(text)
    try:
        encoded = exact_json.shallow_dumps(params)
    except exact_json.TooDeep as depth:
        raise UsageError(f"{table.name} is {depth}.") from None
    if len(encoded) > PARAMS_BYTES:
        raise UsageError(f"{table.name} is larger than {PARAMS_BYTES:,} bytes.")
    return params


def _as_text(moment: date | time) -> str:
    return moment.isoformat()
