"""Durable workflows on PostgreSQL and RabbitMQ."""

from fanfold.outcomes import Failed, OutcomeUnknown, Skipped, TryAgain
from fanfold.settings import Settings
from fanfold_contracts.errors import FanfoldError

__all__ = ["Failed", "FanfoldError", "OutcomeUnknown", "Settings", "Skipped", "TryAgain"]
