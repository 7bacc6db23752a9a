"""Testing workflows on the real servers, with time skipped: what `fanfold_client` gives a test."""

from fanfold.testing.client import TestClient

__all__ = ["TestClient"]
