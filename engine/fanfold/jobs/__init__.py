"""Jobs and their runs, for the three services and the command. It is not public."""

from fanfold.jobs.approvals import Approvals
from fanfold.jobs.asking import Asker
from fanfold.jobs.catalog import Catalog, Variables
from fanfold.jobs.jobs import Jobs
from fanfold.jobs.overview import Overview
from fanfold.jobs.params import resolve_params
from fanfold.jobs.previewing import preview
from fanfold.jobs.reading import check_functions, check_secrets, read_job
from fanfold.jobs.records import Records
from fanfold.jobs.runs import Runs
from fanfold.jobs.tokens import Tokens

__all__ = [
    "Approvals",
    "Asker",
    "Catalog",
    "Jobs",
    "Overview",
    "Records",
    "Runs",
    "Tokens",
    "Variables",
    "check_functions",
    "check_secrets",
    "preview",
    "read_job",
    "resolve_params",
]
