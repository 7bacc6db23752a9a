"""The short soak is part of every test run. `make soak` runs the long one."""

import json

import pytest

from tests.faults.soak import KINDS, soak

pytestmark = pytest.mark.xdist_group("own servers")


@pytest.mark.timeout(600)
async def test_every_kind_of_fault_once(stage):
    figures = await soak(stage, seed=7, records=3000, faults=len(KINDS))

    assert set(figures["faults"]) == set(KINDS)


@pytest.mark.soak
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("seed", [1, 2, 3])
async def test_a_hundred_thousand_records_and_a_hundred_faults(stage, seed):
    figures = await soak(stage, seed=seed, records=100_000, faults=100)

    print(json.dumps(figures, indent=2))
    assert sum(figures["faults"].values()) == 100
