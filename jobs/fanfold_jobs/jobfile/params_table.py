"""The `[params]` table, and parameters' values as a job file gives them."""

import json
from dataclasses import replace
from datetime import date, time
from typing import Annotated, Any

from msgspec import UNSET, structs

from fanfold.base import exact_json
from fanfold_contracts.engine.limits import PARAMS_BYTES
from fanfold_jobs.keys.given import Given
from fanfold_jobs.keys.reader import read
from fanfold_jobs.keys.table import Reader, Table, doc


class Param(Table, frozen=True, kw_only=True):
    default: Annotated[Any, doc("Without one, each start must give a value.")] = UNSET
    description: Annotated[str, doc("What it means.")] | None = None


def read_params(given: Given) -> dict[str, Param]:
    wanted = 'a table, such as { default = "north" }, or {} to require a value'
    params = read(dict[str, Annotated[Param, Reader(wanted=wanted)]], given)
    defaults = {name: it.default for name, it in params.items() if it.default is not UNSET}
    defaults = read_values(replace(given, value=defaults))
    return {
        name: structs.replace(it, default=defaults.get(name, UNSET)) for name, it in params.items()
    }


def read_values(given: Given) -> dict[str, Any]:
    """The table's values as JSON data, within the limits of a run's parameters."""
    try:
        text = json.dumps(dict(sorted(given.value.items())), allow_nan=False, default=_as_text)
    except ValueError:
        raise given.wrong("must hold only finite numbers.") from None
    params: dict[str, Any] = json.loads(text)
    try:
        encoded = exact_json.shallow_dumps(params)
    except exact_json.TooDeep as depth:
        raise given.wrong(f"is {depth}.") from None
    if len(encoded) > PARAMS_BYTES:
        raise given.wrong(f"is larger than {PARAMS_BYTES:,} bytes.")
    return params


def _as_text(moment: date | time) -> str:
    return moment.isoformat()
