"""The command that sends what an earlier run took and left unsent."""

import shlex

from fanfold.base import exact_json
from fanfold_contracts.jobs.ledger import EarlierRun
from fanfold_store.jobs.earlier_runs import Holder
from fanfold_store.jobs.ledger import Balance


def earlier_run(holder: Holder, later: Balance) -> EarlierRun:
    return EarlierRun(id=holder.id, unsent=holder.unsent, advice=_advice(holder, later))


def _advice(holder: Holder, later: Balance) -> str:
    if holder.trimmed:
        return "It is past its retention.tracking, and cannot be retried."
    if not (holder.ended or holder.paused):
        return f"It has not ended: fanfold status {holder.id}"
    retry = f"fanfold retry {holder.id}" + " --cancelled" * holder.has_cancelled
    changes = _changes(holder, later)
    if holder.ended:
        return f"To send them: {retry}{changes}"
    resume = f"fanfold resume {holder.id}{changes}"
    if holder.has_failed or holder.has_cancelled:
        return f"To send them: {resume} --wait; {retry}"
    return f"To send them: {resume}"


def _changes(holder: Holder, later: Balance) -> str:
    """The later run was often started to put a mistake right, so its job and params are used."""
    old, words = exact_json.loads(holder.params), []
    for name, value in exact_json.loads(later.params).items():
        if name not in old or old[name] != value:
            text = value if isinstance(value, str) else exact_json.dumps(value).decode()
            words += ["--param", f"{name}={text}"]
    return f" {shlex.join(['--latest', *words])}" if words or later.version > holder.version else ""
