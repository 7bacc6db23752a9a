"""The command that sends what an earlier run took and left unsent."""

import shlex

from fanfold.base import exact_json
from fanfold_contracts.jobs.ledger import EarlierRun
from fanfold_store.jobs.earlier_runs import EarlierRunRow
from fanfold_store.jobs.ledger import SummaryRow


def earlier_run(earlier: EarlierRunRow, later: SummaryRow) -> EarlierRun:
    return EarlierRun(id=earlier.id, unsent=earlier.unsent, advice=_advice(earlier, later))


def _advice(earlier: EarlierRunRow, later: SummaryRow) -> str:
    if earlier.trimmed:
        return "It is past its retention.tracking, and cannot be retried."
    if not (earlier.ended or earlier.paused):
        return f"It has not ended: fanfold status {earlier.id}"
    retry = f"fanfold retry {earlier.id}" + " --cancelled" * earlier.has_cancelled
    changes = _changes(earlier, later)
    if earlier.ended:
        return f"To send them: {retry}{changes}"
    resume = f"fanfold resume {earlier.id}{changes}"
    if earlier.has_failed or earlier.has_cancelled:
        return f"To send them: {resume} --wait; {retry}"
    return f"To send them: {resume}"


def _changes(earlier: EarlierRunRow, later: SummaryRow) -> str:
    """The later run was often started to put a mistake right, so its job and params are used."""
    old, words = exact_json.loads(earlier.params), []
    for name, value in exact_json.loads(later.params).items():
        if name not in old or old[name] != value:
            text = value if isinstance(value, str) else exact_json.dumps(value).decode()
            words += ["--param", f"{name}={text}"]
    return (
        f" {shlex.join(['--latest', *words])}" if words or later.version > earlier.version else ""
    )
