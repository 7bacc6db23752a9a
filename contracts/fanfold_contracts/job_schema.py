def job_schema() -> dict[str, object]:
    return {}
