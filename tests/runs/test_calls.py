"""A job's cached lookups and secrets, in a whole run."""

from itertools import pairwise
from time import monotonic

from tests.harness.outside import customers


async def test_only_the_calls_of_a_cached_lookup_count_for_its_rate(deployment, outside):
    outside.orders = {"A": [row | {"segment": n % 3} for n, row in enumerate(customers(300))]}
    times = []

    async def note():
        times.append(monotonic())

    outside.on_lookup = note
    await deployment.serve()
    cached = '/greeting?of={{ customer.segment }}"\ncache = "1h"\nrate = "1/s"'

    await deployment.run(outside.job().replace('/greeting"', cached))

    assert outside.received == outside.everyone_once
    assert len(times) == 3
    assert min(later - earlier for earlier, later in pairwise(times)) > 0.3


async def test_a_missing_secret_pauses_the_run_until_its_file_is_there(
    deployment, outside, tmp_path
):
    outside.orders = {"A": customers(5)}
    deployment.configure(secret_key_file=tmp_path / "key")
    await deployment.serve()
    run_id = await deployment.start(outside.job(deliver='headers.X-Key = "{{ secret.KEY }}"'))

    paused = await deployment.reaches(run_id, lambda it: it.state != "running")
    assert (paused.state, paused.failed) == ("paused", 0)
    assert "FANFOLD_SECRET_KEY_FILE names no readable text file" in paused.reason
    (tmp_path / "key").write_text("the-key\n")
    await deployment.command("resume", run_id)

    await deployment.ended(run_id)
    assert outside.received == outside.everyone_once
