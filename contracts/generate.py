"""Write the documents that are generated from the contracts. `make generate` runs this."""

import json
from pathlib import Path

from fanfold_contracts.jobs.asyncapi import asyncapi
from fanfold_jobs.jobfile.schema import job_schema

DOCUMENTS = {"asyncapi.json": asyncapi, "job.schema.json": job_schema}

if __name__ == "__main__":
    for name, generate in DOCUMENTS.items():
        Path(__file__).with_name(name).write_text(json.dumps(generate(), indent=1) + "\n")
