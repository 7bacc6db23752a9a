"""The management service."""

from fanfold_management import notify, periodic, web
from fanfold_management.workflow import app

app.site(web.build)

__all__ = ["app", "notify", "periodic"]
