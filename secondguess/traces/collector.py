"""Our own providers, which send live spans and log events to the collector of the OTEL_* variables."""

import logging
import threading
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from secondguess.core.errors import InputError
from secondguess.traces import settings
from secondguess.traces.exporter import Exporter, resource
from secondguess.traces.settings import Signal

_LAST_WAIT = 2.0
_QUEUE = 32_768

log = logging.getLogger("secondguess")

_failing: set[str] = set()
"""Endpoints that failed when last tried. It outlives a command, since each `decide` is one."""


class ParentsFirst(SpanProcessor):
    """Holds a span back until its parent has been passed on, so that a killed run leaves no orphan."""

    def __init__(self, then: SpanProcessor) -> None:
        self._then = then
        self._lock = threading.Lock()
        self._held: defaultdict[int, dict[int, ReadableSpan | None]] = defaultdict(dict)
        """Each trace's spans in order of opening. One that is still open is None."""

    def on_start(self, span: Span, parent_context: Any = None) -> None:
        with self._lock:
            self._held[span.context.trace_id][span.context.span_id] = None

    def on_end(self, span: ReadableSpan) -> None:
        with self._lock:
            held = self._held[span.context.trace_id]
            held[span.context.span_id] = span
            if span.parent and span.parent.span_id in held:
                return
            for id, ended in list(held.items()):
                if ended and not (ended.parent and ended.parent.span_id in held):
                    del held[id]
                    self._then.on_end(ended)
            if not held:
                del self._held[span.context.trace_id]

    def shutdown(self) -> None:
        self._then.shutdown()


class _Outlet:
    """What a batch processor exports to. When the collector fails it warns once."""

    def __init__(self, url: str, signal: Signal, key: str) -> None:
        self._exporter, self._key = Exporter(url, signal), key
        self._stopped = threading.Lock()
        self.complete = True

    def export(self, batch: Sequence[Any]) -> None:
        exporter = self._exporter
        # Most trace backends take no logs, and the `evaluate` spans carry the same events.
        if exporter.signal == "logs" and exporter.unsupported:
            return
        if (fault := exporter.send(batch)) is None:
            if self.complete and exporter.signal == "traces":
                _failing.discard(self._key)
        elif not (exporter.signal == "logs" and exporter.unsupported):
            self.fail(fault)

    def fail(self, fault: str) -> None:
        if self.complete:
            self.complete = False
            _warn(self._key, f"The OTLP collector at {self._exporter.host} {fault}.")

    def shutdown(self, timeout_millis: float = 0) -> None:
        if self._stopped.acquire(blocking=False):
            self._exporter.shutdown()


class Collector:
    """Sends in the background, and never holds up the run."""

    def __init__(self, url: str) -> None:
        self._url, service = url, resource()
        spans: Any = _Outlet(url, "traces", url)
        events: Any = None
        if settings.wanted("logs") and (logs_url := settings.endpoint("logs")):
            events = _Outlet(logs_url, "logs", url)
        self._outlets = [outlet for outlet in (spans, events) if outlet]
        self.provider = TracerProvider(resource=service, shutdown_on_exit=False)
        self.provider.add_span_processor(
            ParentsFirst(BatchSpanProcessor(spans, max_queue_size=_QUEUE, schedule_delay_millis=500))
        )
        self.logs = LoggerProvider(resource=service, shutdown_on_exit=False)
        if events:
            self.logs.add_log_record_processor(BatchLogRecordProcessor(events, max_queue_size=_QUEUE))

    def close(self) -> None:
        """Send what is left. Only a collector that is not known to be failing is waited for."""
        spans_sent = threading.Event()

        def flush() -> None:
            self.provider.shutdown()
            spans_sent.set()
            self.logs.shutdown()

        last = threading.Thread(target=flush, daemon=True)

        def give_up() -> None:
            last.join(_LAST_WAIT)
            if last.is_alive():
                self._outlets[0].fail(f"did not take every {'log event' if spans_sent.is_set() else 'span'}")
                for outlet in self._outlets:
                    outlet.shutdown()

        last.start()
        if self._url in _failing:
            threading.Thread(target=give_up, daemon=True).start()
        else:
            give_up()


def connect(url: str) -> Collector | None:
    """None, with a warning, when the variables ask for what we cannot do. Tracing never fails a run."""
    try:
        return Collector(url)
    except InputError as error:
        _warn(url, f"No spans are sent. {error}")
        return None


def _warn(url: str, cause: str) -> None:
    if url not in _failing:
        _failing.add(url)
        log.warning("%s A stored run can be sent later with `secondguess export`.", cause)
