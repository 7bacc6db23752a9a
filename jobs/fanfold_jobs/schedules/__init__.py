"""Applied jobs, and the runs that their schedules start."""
