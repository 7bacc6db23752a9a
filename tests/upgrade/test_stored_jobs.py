"""A job that a release stored means today what its file means, for every kind of connector.

`jobs/0.1.0.json` has each file of `jobs/` as that release read and encoded it, with `/folder` for
the file's folder.
"""

import json
from pathlib import Path

import msgspec
import pytest

from fanfold_jobs import read_job
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.jobfile.stored import NewerJob, stored_job, stored_outline
from fanfold_jobs.plan import Plan

JOBS = Path(__file__).resolve().with_name("jobs")
RELEASED = json.loads((JOBS / "0.1.0.json").read_text().replace('"/folder"', json.dumps(str(JOBS))))


def stored_today(path):
    return msgspec.json.encode(read_job(path))


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_job_is_the_job_that_its_file_gives_today(name):
    definition, today = json.dumps(RELEASED[name]).encode(), read_job(JOBS / name)
    job = stored_job(definition)

    # Unlike ==, this also tells 1 from true, and sees the order of the lookups.
    assert repr(job) == repr(today)
    assert job.deliver.identity() == today.deliver.identity()
    assert Plan(job, Pools(), stored=True).secrets == Plan(today, Pools()).secrets
    outline = stored_outline(definition)
    assert (outline.retention, bool(outline.notify)) == (today.retention, bool(today.notify))


@pytest.mark.parametrize("name", RELEASED)
def test_a_job_survives_storage_in_a_form_that_the_first_release_cannot_decode(name):
    definition = stored_today(JOBS / name)

    assert repr(stored_job(definition)) == repr(read_job(JOBS / name))
    assert stored_today(JOBS / name) == definition
    # That release requires both.
    assert "call" not in json.loads(definition)["customers"] | json.loads(definition)["deliver"]


def test_a_default_is_not_stored_even_if_the_file_states_it(tmp_path):
    (path := tmp_path / "job.toml").write_text(
        (JOBS / "smallest.toml").read_text()
        + 'in_flight = 2000\ncustomers.key = "id"\ndeliver.timeout = "30s"\npause_on.auth = true'
    )

    assert json.loads(stored_today(path)) == {
        "name": "smallest",
        "customers": {"kind": "api", "request": {"url": "https://shop.example.com/customers"}},
        "deliver": {"kind": "http", "request": {"url": "https://post.example.com/letters"}},
    }


def test_a_value_that_only_equals_its_default_is_stored(tmp_path):
    (path := tmp_path / "job.toml").write_text(
        (JOBS / "smallest.toml").read_text() + "pause_on.streak = 1"
    )

    assert repr(stored_job(stored_today(path)).pause_on.streak) == "1"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda job: job["lookups"]["cms"].update(kind="later"), "a value .*'later'"),
        (lambda job: job["customers"]["request"]["auth"].update(jwt={}), r"auth\.jwt"),
        (lambda job: job["approvals"][0].update(remind="PT1S"), r"approvals\.remind"),
    ],
)
def test_a_later_release_s_kind_or_key_is_refused_yet_its_retention_is_read(change, words):
    change(job := json.loads(stored_today(JOBS / "apis.toml")))
    definition = json.dumps(job).encode()

    with pytest.raises(NewerJob, match=words):
        stored_job(definition)
    assert stored_outline(definition).retention.ledger.days == 7
