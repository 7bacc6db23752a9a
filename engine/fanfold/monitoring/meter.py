"""What a replica counts. It is on every record's way, so it keeps plain numbers and no lock."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from fanfold.outcomes import TryAgain, outcome_of
from fanfold_contracts.engine.states import Outcome

BOUNDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0)
MAX_CALL_LABELS = 50
OTHER = "other"

_FIRST_WORD = re.compile(r"[^\W\d]{1,40}")


class Timings:
    __slots__ = ("counts", "seconds")

    def __init__(self) -> None:
        self.counts = [0] * (len(BOUNDS) + 1)
        self.seconds = 0.0


class Meter:
    def __init__(self, workflows: Iterable[str]) -> None:
        # From zero, or Prometheus would see no increase in the first failure.
        self.ends = {workflow: dict.fromkeys(Outcome, 0) for workflow in workflows}
        self.calls: defaultdict[tuple[str, str], Timings] = defaultdict(Timings)
        self.recoveries = 0
        self._labels: set[str] = set()
        self.label_of = lru_cache(maxsize=1024)(self._label_of)

    def ended(self, workflow: str, outcome: Outcome) -> None:
        counts = self.ends.get(workflow) or self.ends.setdefault(OTHER, dict.fromkeys(Outcome, 0))
        counts[outcome] += 1

    def called(self, step: str, outcome: str, seconds: float) -> None:
        timings = self.calls[self.label_of(step), outcome]
        timings.counts[bisect_left(BOUNDS, seconds)] += 1
        timings.seconds += seconds

    def _label_of(self, step: str) -> str:
        """A step's name may hold an id, and then mostly after a word that says what it does."""
        word = found[0] if (found := _FIRST_WORD.match(step)) else OTHER
        if len(self._labels) < MAX_CALL_LABELS:
            self._labels.add(word)
        return word if word in self._labels else OTHER


def call_outcome(error: Exception) -> str:
    return outcome_of(error) or ("try_again" if isinstance(error, TryAgain) else "error")
