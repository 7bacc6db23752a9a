"""The job file: its definition, reading it, and saying what is wrong with it."""
