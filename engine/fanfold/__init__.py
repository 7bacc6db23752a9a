"""Durable workflows on PostgreSQL and RabbitMQ. Only the names listed here are public."""

from fanfold.client import Client, migrate
from fanfold.host.serve import serve
from fanfold.outcomes import Failed, OutcomeUnknown, Skipped, TryAgain
from fanfold.settings import Settings
from fanfold.workflows.app import App
from fanfold.workflows.collecting import Collection, Once
from fanfold.workflows.context import Context, Tally
from fanfold_contracts.errors import FanfoldError
from fanfold_contracts.pages import Page, Row
from fanfold_contracts.retry import Retry
from fanfold_contracts.signatures import Signature

__all__ = [
    "App",
    "Client",
    "Collection",
    "Context",
    "Failed",
    "FanfoldError",
    "Once",
    "OutcomeUnknown",
    "Page",
    "Retry",
    "Row",
    "Settings",
    "Signature",
    "Skipped",
    "Tally",
    "TryAgain",
    "migrate",
    "serve",
]
