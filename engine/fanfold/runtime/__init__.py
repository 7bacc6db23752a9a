"""What a process's instances share: commits, the lease, permits and the roots' flags."""
