"""The send service."""

from fanfold_send.workflow import app

__all__ = ["app"]
