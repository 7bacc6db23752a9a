"""Starting, steering, reading and deleting runs."""
