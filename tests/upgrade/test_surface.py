"""A program that was written against a release finds all that the release offered."""

import pytest

import fanfold
from tests.upgrade.surface import REQUIRES, SURFACES, surface

RELEASES = sorted(path.stem for path in SURFACES.glob("*.txt"))


def breaks(release):
    """What the release offered and is gone, and what it let a caller omit and is now required."""
    then, now = set((SURFACES / f"{release}.txt").read_text().splitlines()), set(surface())
    gone = {line for line in then - now if REQUIRES not in line}
    demanded = {line for line in now - then if line.partition(REQUIRES)[0] in then}
    return sorted(gone | demanded)


@pytest.mark.parametrize("release", RELEASES)
def test_nothing_that_a_release_offered_is_gone(release):
    assert breaks(release) == []


def test_a_lost_name_and_a_new_demand_are_noticed(monkeypatch):
    monkeypatch.delattr(fanfold.Client, "owners")
    monkeypatch.setattr(fanfold.Client, "inspect", lambda self, instance_id, depth: None)

    assert {"fanfold.Client.owners", "fanfold.Client.inspect requires depth"} <= set(
        breaks("0.1.0")
    )
