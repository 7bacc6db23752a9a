"""The kinds of delivery."""

from fanfold_jobs.calls.endpoint import Endpoint
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.deliveries.delivery import Delivery
from fanfold_jobs.deliveries.email.delivery import MailDelivery
from fanfold_jobs.deliveries.http import HttpDelivery
from fanfold_jobs.deliveries.python import PythonDelivery
from fanfold_jobs.jobfile.definition import Deliver
from fanfold_jobs.templates.scope import Scope


def delivery_of(job_name: str, deliver: Deliver, scope: Scope, pools: Pools) -> Delivery:
    if deliver.call.python:
        return PythonDelivery(job_name, deliver, scope, pools)
    if deliver.email:
        return MailDelivery(job_name, deliver, scope, pools)
    return HttpDelivery(deliver, Endpoint(job_name, deliver.call, scope, pools), scope)
