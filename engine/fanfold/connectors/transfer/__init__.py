"""Getting a whole file from a server, or nothing."""
