"""A run's parameters, checked against the job's `[params]`."""

import pytest

from fanfold.base import exact_json
from fanfold_contracts.engine.errors import UsageError
from fanfold_jobs import read_job
from fanfold_jobs.jobfile.params import resolve_params

DECLARED = """
[params]
region = { default = "north" }
fee = { description = "The late fee, in euros" }
days = { default = 30 }
urgent = { default = true }
ids = { default = [] }
"""


def test_a_job_without_the_table_takes_anything(job_file):
    assert resolve_params(read_job(job_file()), {"days": "7"}) == {"days": "7"}


def test_defaults_fill_in_and_text_takes_the_kind_of_its_default(job_file):
    job = read_job(job_file(more=DECLARED))
    given = {"fee": "05", "days": "7.50", "urgent": "False", "ids": "[1, 2]"}

    assert exact_json.dumps(resolve_params(job, given)) == (
        b'{"days":7.50,"fee":"05","ids":[1,2],"region":"north","urgent":false}'
    )


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({}, r"needs the parameter 'fee' \(The late fee, in euros\)"),
        ({"fee": 1, "regoin": "south"}, "no parameter 'regoin'; did you mean 'region'"),
        ({"fee": 1, "colour": "red"}, "no parameter 'colour'; it has .*region"),
        ({"fee": 1, "days": "true"}, "'days' must be a number"),
        ({"fee": 1, "days": "7,5"}, "'days' must be a number"),
        ({"fee": 1, "urgent": "no"}, "'urgent' must be true or false"),
        ({"fee": 1, "ids": "1"}, "'ids' must be a JSON list"),
    ],
)
def test_parameters_that_do_not_fit_are_refused_by_name(job_file, given, words):
    with pytest.raises(UsageError, match=words):
        resolve_params(read_job(job_file(more=DECLARED)), given)
