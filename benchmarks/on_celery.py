"""The work on Celery: a task an order, which publishes a task a record, all with late acks."""

import json
import os
import sys

import urllib3
from celery import Celery
from celery.signals import task_prerun

from benchmarks.work import document

BASE = os.environ["BENCH_BASE"]
RESULTS = os.environ.get("BENCH_RESULTS")

app = Celery("bench", broker=os.environ["FANFOLD_BROKER_URL"])
app.conf.update(
    task_default_queue=os.environ["FANFOLD_NAMESPACE"],
    task_acks_late=True,
    task_ignore_result=not RESULTS,
    result_backend=RESULTS and RESULTS.replace("postgresql://", "db+postgresql+psycopg://"),
    database_table_schemas=dict.fromkeys(("task", "group"), os.environ["FANFOLD_NAMESPACE"]),
    worker_prefetch_multiplier=64,
    worker_enable_remote_control=False,
)
http = urllib3.PoolManager()


@task_prerun.connect
def keep_connections(**_):
    """The result store would otherwise connect anew for each task."""
    if RESULTS:
        app.backend.session_manager.forked = True


def get(path):
    return http.request("GET", BASE + path).json()


@app.task(name="order")
def process(order):
    cursor = 0
    with app.producer_or_acquire() as producer:
        while cursor is not None:
            page = get(f"/customers/{order['id']}?from={cursor}")
            cursor = page["next"]
            for customer in page["data"]:
                send.apply_async([customer], producer=producer)


@app.task(name="record")
def send(customer):
    body = json.dumps(document(customer, get(f"/cms/{customer['id']}")))
    return http.request("POST", f"{BASE}/messages", body=body).status


if __name__ == "__main__":
    if RESULTS:
        # The first use creates the tables, which workers would race to do.
        app.backend.get_task_meta("none")
    print(flush=True)
    for _ in sys.stdin:
        for order in get("/orders"):
            process.delay(order)
        print(flush=True)
