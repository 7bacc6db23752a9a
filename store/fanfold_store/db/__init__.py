"""Connections, statements and the engine's tables."""
