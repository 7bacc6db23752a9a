"""Turning what an expression gave into JSON."""

from collections.abc import Iterable
from typing import Any

from fanfold.base import exact_json
from fanfold_jobs.templates.budget import BUDGET, check_size
from fanfold_jobs.templates.values import as_text, defined


def as_json(value: Any, label: str) -> Any:
    """Plain data, measured on the way: a few shared references can stand for gigabytes."""
    budget, size = BUDGET.get(), 0

    def convert(value: Any) -> Any:
        nonlocal size
        size += len(value) if isinstance(value, str) else 2
        check_size(size)
        if value is None or isinstance(value, int | exact_json.Written):
            return value
        if isinstance(value, str):
            return str.__str__(value)
        budget.spend(steps=0)
        if isinstance(value, dict):
            return {convert(as_text(key, label)): convert(item) for key, item in value.items()}
        if isinstance(defined(value), Iterable):
            return [convert(item) for item in value]
        text = as_text(value, label)
        return value if isinstance(value, float) else text

    return convert(value)
