"""Durable workflows on PostgreSQL and RabbitMQ. Only the names listed here are public."""

from fanfold.client import Client, migrate
from fanfold.host.serve import serve
from fanfold.outcomes import (
    Cancelled,
    Failed,
    OutcomeUnknown,
    Skipped,
    SlowDown,
    TryAgain,
    Unauthorized,
)
from fanfold.settings import Settings
from fanfold.workflows.app import App
from fanfold.workflows.approving import Decision
from fanfold.workflows.collecting import Collection, Once
from fanfold.workflows.context import Context, Tally
from fanfold_contracts.errors import FanfoldError
from fanfold_contracts.pages import Page, Row
from fanfold_contracts.policies import PauseOn, Rate
from fanfold_contracts.retry import Retry
from fanfold_contracts.signatures import Signature
from fanfold_store.approvals import Question

__all__ = [
    "App",
    "Cancelled",
    "Client",
    "Collection",
    "Context",
    "Decision",
    "Failed",
    "FanfoldError",
    "Once",
    "OutcomeUnknown",
    "Page",
    "PauseOn",
    "Question",
    "Rate",
    "Retry",
    "Row",
    "Settings",
    "Signature",
    "Skipped",
    "SlowDown",
    "Tally",
    "TryAgain",
    "Unauthorized",
    "migrate",
    "serve",
]
