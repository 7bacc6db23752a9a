"""The keys of a source that is a query."""

from datetime import timedelta
from typing import Any

from fanfold_jobs.jobfile.call_tables import PACE_KEYS, read_pace
from fanfold_jobs.jobfile.definition import Call, Query
from fanfold_jobs.jobfile.table import Table
from fanfold_jobs.keys.template_files import TemplateFiles, is_file

QUERY_KEYS = ("database", "query", *PACE_KEYS)

# A database has far fewer connections to give than an API, and may sort for long before it answers.
SLOW_PACE: dict[str, Any] = {"concurrency": 4, "timeout": timedelta(minutes=5)}


def read_query(table: Table, files: TemplateFiles) -> dict[str, Any]:
    """The fields of a `Source` that they set."""
    database = table.required_text("database")
    if "://" not in database and not database.lstrip().startswith("{{"):
        raise table.wrong("database", "must be a URL such as postgresql://user@host/name.")
    if is_file(sql := table.values.get("query")):
        sql = files.take(sql, table.path("query"))
    else:
        sql = table.required_text("query")
    return {
        "call": Call(**SLOW_PACE | read_pace(table)),
        "query": Query(database=database, sql=sql),
    }
