"""The processing service."""

from fanfold_processing.workflow import app

__all__ = ["app"]
