"""The functions that a job names with `python`."""
