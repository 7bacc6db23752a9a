"""Sources that are files, on this machine or on a server."""
