"""Switching traces on. OpenTelemetry is imported only then."""

from __future__ import annotations

import asyncio
import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

from fanfold.base.threads import awaitable

if TYPE_CHECKING:
    from fanfold.monitoring.tracer import Tracer

log = logging.getLogger(__name__)

FLUSH_SECONDS = 1
PROTOCOL = "http/protobuf"


@asynccontextmanager
async def tracing(service: str) -> AsyncIterator[Tracer | None]:
    tracer = _tracer(service) if _wanted() else None
    try:
        yield tracer
    finally:
        if tracer:
            # In a thread that a silent collector cannot make the process wait for.
            with suppress(TimeoutError):
                await asyncio.wait_for(awaitable(tracer.close, ())(), FLUSH_SECONDS)


def _wanted() -> bool:
    if _variable("SDK_DISABLED") == "true":
        return False
    if exporters := _variable("TRACES_EXPORTER"):
        return "otlp" in map(str.strip, exporters.split(","))
    return bool(_variable("EXPORTER_OTLP_TRACES_ENDPOINT") or _variable("EXPORTER_OTLP_ENDPOINT"))


def _tracer(service: str) -> Tracer | None:
    """A cluster may set these variables for every pod, so none of them stops a service."""
    protocol = _variable("EXPORTER_OTLP_TRACES_PROTOCOL") or _variable("EXPORTER_OTLP_PROTOCOL")
    if protocol not in ("", PROTOCOL):
        log.warning("Traces are off: they can be sent as %s, and not as %s.", PROTOCOL, protocol)
        return None
    try:
        from fanfold.monitoring.tracer import Tracer

        return Tracer(service)
    except ImportError:
        log.warning("Traces are off: install fanfold[otel] to send them.")
    except ValueError as problem:
        log.warning("Traces are off, since an OTEL_ variable is wrong: %s", problem)
    return None


def _variable(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()
