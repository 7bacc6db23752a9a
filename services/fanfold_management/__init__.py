"""The management service."""

from fanfold_management.workflow import app

__all__ = ["app"]
