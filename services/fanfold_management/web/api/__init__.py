"""The route table."""

from typing import Any

from fanfold_management.web import openapi
from fanfold_management.web.api import approvals, control, deployment, jobs, ledger, runs
from fanfold_management.web.routes import ApiCall, Routes

_about = Routes("deployment")


@_about.get("/openapi.json")
async def get_openapi(_call: ApiCall) -> dict[str, Any]:
    """This API, as an OpenAPI document."""
    return openapi.document(ROUTES)


ROUTES = [
    *runs.routes.listed,
    *control.routes.listed,
    *ledger.routes.listed,
    *approvals.routes.listed,
    *jobs.routes.listed,
    *deployment.routes.listed,
    *_about.listed,
]
