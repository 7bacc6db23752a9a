"""Traces, as a collector and the delivery system receive them."""

import asyncio
import sys
from collections import Counter
from dataclasses import dataclass

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import fanfold_management
import fanfold_processing
import fanfold_send
from fanfold import App, Context
from fanfold.monitoring.tracing import tracing
from tests.harness.outside import customers


@dataclass
class Span:
    service: str
    name: str
    trace: str
    id: str
    parent: str
    attributes: dict
    is_error: bool
    times: tuple


@pytest.fixture
async def spans(monkeypatch):
    """What a stand-in for an OTLP collector has been sent."""
    received = []

    async def export(request):
        for batch in ExportTraceServiceRequest.FromString(await request.read()).resource_spans:
            service = strings(batch.resource)["service.name"]
            for it in (span for scope in batch.scope_spans for span in scope.spans):
                ids = it.trace_id.hex(), it.span_id.hex(), it.parent_span_id.hex()
                times = it.start_time_unix_nano, it.end_time_unix_nano
                is_error = it.status.code == it.status.STATUS_CODE_ERROR
                received.append(Span(service, it.name, *ids, strings(it), is_error, times))
        return web.Response(content_type="application/x-protobuf")

    def strings(holder):
        return {each.key: each.value.string_value for each in holder.attributes}

    collector = web.Application()
    collector.router.add_post("/v1/traces", export)
    async with Server(collector) as server:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", str(server.make_url("")))
        monkeypatch.setattr("fanfold.monitoring.tracing.FLUSH_SECONDS", 20)
        yield received


async def test_a_run_is_one_sampled_trace_from_management_to_the_receiver(
    deployment, outside, spans
):
    outside.orders = {"A": customers(120)} | {f"B{n}-": customers(1, f"B{n}-") for n in range(10)}
    headers = {}

    async def note(call, request):
        headers[call.who] = request.headers["traceparent"].split("-")[1:]
        return web.Response(status=400, text="private words") if call.who == "A0" else None

    outside.on_delivery = note
    async with (
        deployment.running(fanfold_management.app),
        deployment.running(fanfold_processing.app),
        deployment.running(fanfold_send.app),
    ):
        await deployment.ended(run_id := await deployment.start(outside.job()))
        await deployment.has(0, "instances WHERE ended_at IS NULL")

    by_id = {span.id: span for span in spans}

    def line(span):
        return [(span.service, span.name), *(line(by_id[span.parent]) if span.parent else [])]

    # The eleventh order is left out, and its customer with it.
    sampled = {f"A{n - 1}" for n in [*range(1, 10), *range(10, 101, 10)]}
    sampled |= {f"B{n}-0" for n in range(9)}
    assert {who for who, (_, _, flags) in headers.items() if flags == "01"} == sampled
    assert len(headers) == 130
    assert len({trace for trace, _, _ in headers.values()} | {span.trace for span in spans}) == 1
    for who in sampled:
        assert line(by_id[headers[who][1]]) == [
            ("send", "deliver"),
            ("send", "send_document"),
            ("processing", "process_order"),
            ("management", "manage_run"),
        ]
    names = Counter(span.name for span in spans)
    assert (names["process_order"], names["send_document"], names["lookup"]) == (10, 28, 28)
    assert sorted(span.name for span in spans if span.is_error) == ["deliver", "send_document"]
    [root] = [span for span in spans if not span.parent]
    assert root.attributes["fanfold.run_id"] == run_id
    delivery = by_id[headers["A1"][1]]
    assert root.times[0] < delivery.times[0] < delivery.times[1] < root.times[1]
    assert "private words" not in str(spans)


def diary():
    app, seen = App("diary"), []

    def write():
        seen.append(trace.get_current_span().get_span_context())

    @app.workflow
    async def keep(ctx: Context, lives: int) -> None:
        await ctx.step("write first", write)
        await ctx.receive("go", str)
        await ctx.step("write again", write)
        if lives > 1:
            ctx.restart(lives - 1)

    return app, keep, seen


async def test_a_trace_goes_on_in_another_replica_and_a_restart_begins_a_new_one(deployment, spans):
    app, keep, seen = diary()
    async with deployment.running(app) as client:
        await client.unloaded(instance_id := await client.start(keep, 2))
    async with deployment.running(app) as client:
        for _ in range(2):
            await client.send(instance_id, "go", "on")
        await client.result(keep, instance_id)

    lives = [span for span in spans if span.name == "keep"]
    calls = [span for span in spans if span.name == "write"]
    assert [life.attributes["fanfold.outcome"] for life in lives] == ["restarted", "completed"]
    assert lives[0].trace != lives[1].trace
    assert [(it.trace, it.parent) for it in calls] == [
        (life.trace, life.id) for life in lives for _ in range(2)
    ]
    assert [f"{current.span_id:016x}" for current in seen] == [call.id for call in calls]


async def test_the_standard_sampler_chooses_among_roots(deployment, spans, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0.5")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "named")
    app, keep, _ = diary()
    async with deployment.running(app) as client:
        ids = [f"day-{number}" for number in range(20)]
        for each in ids:
            await client.send(each, "go", "on", start=keep, argument=1)
        await asyncio.gather(*(client.result(keep, each) for each in ids))

    sizes = Counter(span.trace for span in spans)
    assert 3 < len(sizes) < 17
    assert (set(sizes.values()), {span.service for span in spans}) == ({3}, {"named"})


@pytest.mark.parametrize(
    ("variable", "value", "warning"),
    [
        ("OTEL_SDK_DISABLED", "True", ""),
        ("OTEL_TRACES_EXPORTER", "none", ""),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "not as grpc"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "-1", "an OTEL_ variable is wrong"),
    ],
)
async def test_what_switches_traces_off(spans, monkeypatch, caplog, variable, value, warning):
    monkeypatch.setenv(variable, value)
    async with tracing("shop") as tracer:
        assert tracer is None
    assert warning in caplog.text


async def test_without_the_extra_a_service_says_what_to_install(spans, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "fanfold.monitoring.tracer", None)
    async with tracing("shop") as tracer:
        assert tracer is None
    assert "install fanfold[otel]" in caplog.text
