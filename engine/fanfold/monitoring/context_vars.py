"""Whose work the running code is doing. Tasks and steps' threads inherit it."""

from contextvars import ContextVar

from fanfold_store.instances.ownership import Loaded

current_instance: ContextVar[Loaded | None] = ContextVar("current_instance", default=None)
traceparent: ContextVar[str | None] = ContextVar("traceparent", default=None)
"""The header for an outside call, while a step is being traced."""
