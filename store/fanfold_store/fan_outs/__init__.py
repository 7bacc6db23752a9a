"""A parent's items: loading them, releasing them as children, and settling their outcomes."""
