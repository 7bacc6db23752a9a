"""A trace for each root. Its ids are derived, so no message or row has to carry them."""

import os
from collections.abc import Sequence
from hashlib import blake2b

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import ALWAYS_ON, Decision
from opentelemetry.trace import INVALID_SPAN_CONTEXT, SpanContext, TraceFlags, set_span_in_context
from opentelemetry.trace.span import NonRecordingSpan

from fanfold.monitoring.spans import InstanceSpan, Spans
from fanfold_store.db.transaction import Transaction
from fanfold_store.instances import ancestry
from fanfold_store.instances.ancestry import Ancestor
from fanfold_store.instances.ownership import Loaded

_NO_PARENT = set_span_in_context(NonRecordingSpan(INVALID_SPAN_CONTEXT))


class Tracer:
    def __init__(self, service: str) -> None:
        self._roots_sampler = TracerProvider(shutdown_on_exit=False).sampler
        given = Resource.create()
        named = os.environ.get("OTEL_SERVICE_NAME") or (
            f"{SERVICE_NAME}=" in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "")
        )
        resource = given if named else given.merge(Resource({SERVICE_NAME: service}))
        self._provider = TracerProvider(ALWAYS_ON, resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._spans = Spans(self._provider)
        self._parents: dict[str, SpanContext] = {}

    async def prepare(self, tx: Transaction, loaded: Sequence[Loaded]) -> None:
        """Find the parents of the instances that `span_of` is asked for next."""
        if ids := {each.fan_out_id for each in loaded if each.fan_out_id}:
            found = await ancestry.of(tx, ids)
            self._parents = {each: self._context_of(line) for each, line in found.items()}

    def span_of(self, instance: Loaded) -> InstanceSpan:
        itself = Ancestor(instance.fence.id, instance.restarts, instance.position)
        if parent := self._parents.get(instance.fan_out_id or ""):
            sampled = parent.trace_flags.sampled and _is_round(itself.position)
            context = _context(parent.trace_id, itself, sampled)
        else:
            context = self._context_of([itself])
        return InstanceSpan(self._spans, instance, context, parent)

    def close(self) -> None:
        self._provider.shutdown()

    def _context_of(self, line: Sequence[Ancestor]) -> SpanContext:
        """Of the first in a line that ends with the root."""
        trace_id = _number(line[-1], 16)
        root = self._roots_sampler.should_sample(_NO_PARENT, trace_id, "root")
        chosen = root.decision is Decision.RECORD_AND_SAMPLE
        sampled = chosen and all(_is_round(each.position) for each in line)
        return _context(trace_id, line[0], sampled)


def _is_round(position: int | None) -> bool:
    """1 to 10, 20, 30 and so on to 100, 200: all of a small fan-out, and 50 of 500,000."""
    return len(str(position or 0).rstrip("0")) <= 1


def _context(trace_id: int, instance: Ancestor, sampled: bool) -> SpanContext:
    flags = TraceFlags(TraceFlags.SAMPLED if sampled else TraceFlags.DEFAULT)
    return SpanContext(trace_id, _number(instance, 8), is_remote=False, trace_flags=flags)


def _number(instance: Ancestor, size: int) -> int:
    # Each life has ids of its own, or a workflow that restarts for ever would be one endless trace.
    life = f"{instance.restarts}:{instance.id}"
    return int.from_bytes(blake2b(life.encode(), digest_size=size).digest())
