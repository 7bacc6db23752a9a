"""What the three services have in common."""

from fanfold import App
from fanfold.extension import set_hooks
from fanfold_jobs.catalog import Catalog
from fanfold_store.jobs.hooks import JobHooks


def job_service(name: str, *, prefetch: int) -> App:
    app = App(name, prefetch=prefetch)
    app.provide(Catalog, Catalog.open)
    set_hooks(app, JobHooks())
    return app
