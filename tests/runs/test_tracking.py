"""What is tracked under each profile, and looking a customer up."""

from aiohttp import web

from fanfold_jobs import Instances
from tests.harness.outside import customers


async def test_each_profile_keeps_its_events_and_history_finds_the_customer(deployment, outside):
    outside.orders = {"A": customers(2)}

    async def busy_once(call, _request):
        return web.Response(status=503) if len(outside.calls_for(call.who)) % 2 else None

    outside.on_delivery = busy_once
    await deployment.serve()
    instances = Instances(deployment.client)
    job = outside.job(top='once_per = "run"', deliver='retry.first = "20ms"')
    expected = {
        '"none"': ([], []),
        '"errors"': (["retried"], []),
        '["completed"]': (["completed"], ["completed"]),
        '"all"': (
            ["started", "retried", "completed"],
            ["started", "idle", "unloaded", "resumed", "completed"],
        ),
    }

    for profile, (of_record, of_order) in expected.items():
        summary = await deployment.run(f"{job}\n[tracking]\nprofile = {profile}")

        newest, *_ = await deployment.runs.history("A1")
        assert (newest.run, newest.order, newest.state) == (summary.id, "A", "sent")
        trace = await instances.trace(newest.instance)
        assert [each.event for each in trace.timeline] == of_record
        root, order = trace.ancestors
        assert (root.id, order.key, trace.instance.key) == (summary.id, "A", "A1")
        trace = await instances.trace(order.id)
        assert [each.event for each in trace.timeline] == of_order
        assert ([each.key for each in trace.children], trace.children_total) == (["A0", "A1"], 2)

    assert len(await deployment.runs.history("A1")) == 4
    assert await deployment.runs.history("A1", job="other") == []
