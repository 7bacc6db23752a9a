"""Delivery by e-mail."""
