"""Jobs and their runs. Only the names listed here are public."""

from fanfold.jobs.catalog import Catalog, Variables
from fanfold.jobs.jobs import Jobs
from fanfold.jobs.reading import check_secrets, read_job
from fanfold.jobs.runs import Runs
from fanfold.jobs.tokens import Tokens

__all__ = ["Catalog", "Jobs", "Runs", "Tokens", "Variables", "check_secrets", "read_job"]
