"""The HTTP API and the dashboard."""

from fanfold_management.web.site import build

__all__ = ["build"]
