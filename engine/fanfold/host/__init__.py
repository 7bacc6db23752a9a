"""The host: the loops that run a service in one process."""
