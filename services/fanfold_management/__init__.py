"""The management service."""

from fanfold_management import chores, notify, web
from fanfold_management.workflow import app

app.site(web.build)

__all__ = ["app", "chores", "notify"]
