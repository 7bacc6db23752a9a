"""Reads whose replies become template variables."""
