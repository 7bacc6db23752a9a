"""What this process knows about the roots that it works for."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from time import monotonic

from fanfold_store.controls import Control

# Fewer instances than this, among others that get answers, have trouble of their own.
INSTANCES_IN_AN_OUTAGE = 10
REMEMBERED_SECONDS = 3600


class Streak:
    """The run of retryable errors that one step of a root is in."""

    def __init__(self) -> None:
        self._ever_answered = False
        self._since = 0.0
        self._instances: set[str] = set()

    def answered(self) -> None:
        self._ever_answered = True
        self._instances.clear()

    def failed(self, instance_id: str) -> float | None:
        """How long the outage has lasted, if it is one."""
        if not self._instances:
            self._since = monotonic()
        if len(self._instances) < INSTANCES_IN_AN_OUTAGE:
            self._instances.add(instance_id)
        if self._ever_answered and len(self._instances) < INSTANCES_IN_AN_OUTAGE:
            return None
        return monotonic() - self._since


class Root:
    def __init__(self, control: Control) -> None:
        self.control = control
        self.streaks: defaultdict[str, Streak] = defaultdict(Streak)
        self.seen_at = monotonic()


class Board:
    def __init__(self) -> None:
        self._roots: dict[str, Root] = {}

    def root(self, control: Control) -> Root:
        if (root := self._roots.get(control.root_id)) is None:
            root = self._roots[control.root_id] = Root(control)
        elif control.revision > root.control.revision:
            root.control = control
            root.streaks.clear()
        return root

    def update(self, controls: Iterable[Control]) -> None:
        for control in controls:
            self.root(control).seen_at = monotonic()

    def forget_all_but(self, root_ids: Collection[str]) -> None:
        """A streak outlives its instances' stays, since they wait out long retries as rows."""
        long_ago = monotonic() - REMEMBERED_SECONDS
        self._roots = {
            root_id: root
            for root_id, root in self._roots.items()
            if root_id in root_ids or (root.streaks and root.seen_at > long_ago)
        }
