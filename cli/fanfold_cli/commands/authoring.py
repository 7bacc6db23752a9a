"""`init` and `preview`: writing a job, with no servers."""

import json
import shlex
import sys
from contextlib import redirect_stdout
from importlib.resources import files
from pathlib import Path

import click

import fanfold_jobs
from fanfold_cli.arguments import options
from fanfold_cli.display import output
from fanfold_cli.display.preview import preview_lines
from fanfold_cli.subcommand import command
from fanfold_contracts.engine.errors import UsageError
from fanfold_jobs.jobfile.schema import job_schema


@command()
@click.argument("folder", metavar="[DIR]", type=Path, default=Path())
async def init(folder: Path) -> None:
    """Write a small job, its customers, its template, and the schema that editors complete from.

    It overwrites nothing.
    """
    paths = _write_starter(folder)
    next_step = f"Next: fanfold preview {shlex.quote(str(folder / 'job.toml'))}"
    output.result({"files": list(map(str, paths))}, [*(f"Wrote {it}" for it in paths), next_step])


def _write_starter(folder: Path) -> list[Path]:
    contents = {it.name: it.read_bytes() for it in (files("fanfold_cli") / "starter").iterdir()}
    contents["job.schema.json"] = json.dumps(job_schema(), indent=1).encode()
    paths = [folder / name for name in sorted(contents)]
    if taken := [str(path) for path in paths if path.exists() or path.is_symlink()]:
        raise UsageError(f"{taken[0]} exists already; name another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for path in paths:
        path.write_bytes(contents[path.name])
    return paths


@command()
@click.argument("path", metavar="JOB.toml", type=Path)
@click.option("--all", "everyone", is_flag=True, help="Try every record, and count the errors.")
@options.limit(3)
@options.params
async def preview(path: Path, everyone: bool, limit: int, params: dict[str, str]) -> int:
    """Check a job, load its records and render the first documents. Nothing is sent or stored.

    Sources and lookups are really called. It exits 1 if a source or a record would fail.
    """
    # What a job's functions print is no part of the result.
    with redirect_stdout(sys.stderr):
        found = await fanfold_jobs.preview(
            fanfold_jobs.read_job(path), params, show=limit, everyone=everyone
        )
    output.result(found, preview_lines(found))
    return int(bool(found.failed or found.failed_sources))
