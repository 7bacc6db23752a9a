"""What people and programs see of jobs, runs and records."""
