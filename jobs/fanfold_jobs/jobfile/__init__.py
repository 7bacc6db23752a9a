"""The whole job file: its top-level tables, reading it, and its stored form."""
