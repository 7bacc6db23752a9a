"""The tables of jobs, their runs, schedules and files, and the API's tokens."""

from sqlalchemy import Column, Date, Index, Integer, LargeBinary, Table, Text, text

from fanfold_store.db.tables import Id, Time, flag, metadata, required

jobs = Table(
    "jobs",
    metadata,
    Column("name", Id, primary_key=True),
    Column("version", Integer, primary_key=True, autoincrement=False),
    required("definition", LargeBinary),
    required("applied_at", Time),
)
runs = Table(
    "runs",
    metadata,
    Column("id", Id, primary_key=True),
    required("job", Id),
    required("version", Integer),
    required("key", Id),
    required("params", LargeBinary),
    required("date", Date),
    flag("has_orders"),
    required("started_at", Time),
    Column("ended_at", Time),
    Column("error", Text),
    # When retention next has work on the run, and whether it has deleted the run's instances.
    Column("tidy_at", Time),
    flag("trimmed"),
    # While the run's control has this revision, a retry holds it paused to reset its records.
    Column("retry_revision", Integer),
    Index("runs_to_tidy", "tidy_at", postgresql_where=text("tidy_at IS NOT NULL")),
    # runs.newest
    Index("runs_started", "started_at"),
    # runs.unfinished
    Index("runs_live", "job", "started_at", postgresql_where=text("ended_at IS NULL")),
)
# One row for each job.
schedules = Table(
    "schedules",
    metadata,
    Column("job", Id, primary_key=True),
    flag("disabled"),
    # As last armed, which a later version of the job that was only run does not change.
    Column("definition", LargeBinary),
    Column("next_tick", Time),
)
ticks = Table(
    "ticks",
    metadata,
    Column("job", Id, primary_key=True),
    Column("due_at", Time, primary_key=True),
    required("outcome", Id),
    Column("run_id", Id),
)
tokens = Table(
    "tokens",
    metadata,
    Column("name", Id, primary_key=True),
    required("role", Id),
    required("digest", LargeBinary),
    required("created_at", Time),
    Column("revoked_at", Time),
    Index("tokens_digest", "digest", unique=True),
)
files = Table(
    "files",
    metadata,
    # SHA-256, in hex.
    Column("digest", Id, primary_key=True),
    Column("content", LargeBinary),
    flag("in_object_store"),
)
# A file is kept for as long as one run uses it.
file_uses = Table(
    "file_uses",
    metadata,
    Column("run_id", Id, primary_key=True),
    Column("digest", Id, primary_key=True),
    # files.delete_unused
    Index("file_uses_by_digest", "digest"),
)
