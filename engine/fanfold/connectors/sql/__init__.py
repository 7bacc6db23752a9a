"""Rows from a user's own database."""
