"""What a record writes to its journal, and that a reloaded one goes on from that alone."""

from datetime import timedelta

import pytest
from aiohttp import web

from tests.harness.outside import customers


@pytest.mark.parametrize(
    ("deliver", "recorded"),
    [
        ("", set()),
        ('headers.Greeting = "{{ cms.greeting }}"', {"lookup cms"}),
        ("reply.ok_if = \"cms.greeting == 'Hello 1'\"", {"lookup cms"}),
    ],
)
async def test_a_lookup_is_kept_only_if_sending_reads_it(deployment, outside, deliver, recorded):
    outside.orders, lookups = {"A": customers(1)}, []

    async def count():
        lookups.append(None)
        return web.json_response({"greeting": f"Hello {len(lookups)}"})

    async def later_at_first(_call, _request):
        first = len(outside.calls) == 1
        return web.Response(status=503, headers={"Retry-After": "600"}) if first else None

    outside.on_lookup, outside.on_delivery = count, later_at_first
    await deployment.serve()
    run_id = await deployment.start(outside.job(deliver=deliver))
    await deployment.has(1, "instances WHERE wake_at > now() + '5 minutes'")
    rows = await deployment.sql(
        "SELECT name FROM steps JOIN instances i ON i.id = instance_id WHERE service = 'send'"
    )
    await deployment.skip_time(timedelta(minutes=11))

    assert (await deployment.ended(run_id)).sent == 1
    assert {name for (name,) in rows} == {"document", "deliver", *recorded}
    assert (len(lookups), outside.calls[0]) == (1, outside.calls[1])
