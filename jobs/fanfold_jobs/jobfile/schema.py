"""The job file's JSON Schema, for editors."""

from fanfold_jobs.jobfile.definition import Job
from fanfold_jobs.keys.json_schema import Schema, schema_of


def job_schema() -> Schema:
    header = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Fanfold job"}
    return header | schema_of(Job) | {"description": "A job file."}
