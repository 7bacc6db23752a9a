"""The budget for what records fetch and render."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fanfold import Settings
from fanfold_contracts.engine.errors import UsageError
from fanfold_contracts.engine.limits import MIB
from fanfold_jobs.calls.memory import MemoryBudget, Reservation, Stage

SIZES = st.sampled_from([0, 100, MIB, 40 * MIB, None])


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(st.tuples(st.lists(SIZES, min_size=3, max_size=3), st.integers(0, 60)), max_size=30)
)
def test_every_record_gets_its_turn_and_all_memory_comes_back(records):
    """A size of None is a call that fails. Some records are cancelled, wherever they wait."""

    async def main():
        budget = MemoryBudget(16 * MIB)
        stages = [(Stage(budget, at), asyncio.Semaphore(2)) for at in range(3)]

        async def record(sizes):
            reservations = [Reservation(*stage) for stage in stages]
            try:
                for reservation, size in zip(reservations, sizes, strict=True):
                    async with reservation:
                        await asyncio.sleep(0)
                        if size is not None:
                            reservation.fill(size)
            finally:
                for reservation in reservations:
                    reservation.free()

        tasks = [asyncio.create_task(record(sizes)) for sizes, _ in records]
        for turn in range(1000):
            await asyncio.sleep(0)
            for task, (_, cancelled_at) in zip(tasks, records, strict=True):
                if turn == cancelled_at < 20:
                    task.cancel()
        assert all(task.done() for task in tasks)
        assert (budget.free, budget.queued) == (16 * MIB, set())
        assert [slot._value for _, slot in stages] == [2] * 3

    asyncio.run(main())


@pytest.mark.parametrize(
    ("text", "size"),
    [("256MiB", 2**28), ("1.5 gib", 3 * 2**29), ("512Mi", 2**29), ("500MB", 5 * 10**8)],
)
def test_memory_is_read_as_people_write_it(text, size):
    environment = {"FANFOLD_DATABASE_URL": "postgresql://a", "FANFOLD_MEMORY": text}
    assert Settings.from_env(environment).memory == size


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("MEMORY", "256"),
        ("MEMORY", "1MiB"),
        ("FILES_URL", "/files"),
        ("FILES_URL", "s3://a:key-1@b"),
    ],
)
def test_a_wrong_setting_is_refused(name, text):
    with pytest.raises(UsageError, match=f"FANFOLD_{name}") as refusal:
        Settings.from_env({"FANFOLD_DATABASE_URL": "postgresql://a", f"FANFOLD_{name}": text})
    assert "key-1" not in str(refusal.value)
