"""An instance's span and its calls'. None holds an input, a result or an error's words."""

from time import time_ns

from opentelemetry import context as active
from opentelemetry.context import Context
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.trace import Span, SpanContext, SpanKind, StatusCode, set_span_in_context
from opentelemetry.trace.span import NonRecordingSpan

from fanfold.monitoring.context_vars import traceparent
from fanfold_store.instances.ownership import Loaded

_TROUBLE = ("failed", "unknown", "try_again", "error")


class Spans(RandomIdGenerator):
    """Starts a provider's spans, with chosen ids or random ones."""

    def __init__(self, provider: TracerProvider) -> None:
        provider.id_generator = self
        self._tracer = provider.get_tracer("fanfold")
        self._ids: SpanContext | None = None

    def start(
        self,
        name: str,
        kind: SpanKind,
        parent: SpanContext | None,
        ids: SpanContext | None = None,
        at: int | None = None,
    ) -> Span:
        self._ids = ids
        above = set_span_in_context(NonRecordingSpan(parent)) if parent else Context()
        return self._tracer.start_span(name, above, kind, start_time=at)

    def generate_trace_id(self) -> int:
        return self._ids.trace_id if self._ids else super().generate_trace_id()

    def generate_span_id(self) -> int:
        return self._ids.span_id if self._ids else super().generate_span_id()


class CallSpan:
    """Current until its end, for Fanfold's HTTP calls and for any instrumented library."""

    def __init__(self, span: Span) -> None:
        self._span = span
        ids = span.get_span_context()
        traceparent.set(f"00-{ids.trace_id:032x}-{ids.span_id:016x}-{ids.trace_flags.sampled:02x}")
        self._token = active.attach(set_span_in_context(span))

    def end(self, outcome: str) -> None:
        traceparent.set(None)
        active.detach(self._token)
        _end(self._span, outcome)


class InstanceSpan:
    """Made whole at the end, by whichever replica has the instance then."""

    def __init__(
        self, spans: Spans, instance: Loaded, ids: SpanContext, parent: SpanContext | None
    ) -> None:
        self._spans = spans
        self._instance = instance
        self._ids = ids
        self._parent = parent
        self._loaded_at = time_ns()

    def begin_call(self, label: str, step: str) -> CallSpan:
        if not self._ids.trace_flags.sampled:
            return CallSpan(NonRecordingSpan(self._ids))
        span = self._spans.start(label, SpanKind.CLIENT, self._ids)
        span.set_attribute("fanfold.step", step)
        return CallSpan(span)

    def end(self, outcome: str) -> None:
        if not self._ids.trace_flags.sampled:
            return
        instance = self._instance
        # The store does not know when a later life began.
        age = 0 if instance.restarts else max(instance.now - instance.started_at, 0)
        began = self._loaded_at - round(age * 1e9)
        span = self._spans.start(
            instance.workflow, SpanKind.CONSUMER, self._parent, self._ids, began
        )
        span.set_attribute("fanfold.run_id", instance.root_id)
        span.set_attribute("fanfold.instance_id", instance.fence.id)
        _end(span, outcome)


def _end(span: Span, outcome: str) -> None:
    span.set_attribute("fanfold.outcome", str(outcome))
    if outcome in _TROUBLE:
        span.set_status(StatusCode.ERROR)
    span.end()
