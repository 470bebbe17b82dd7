"""Our own tracer provider, for when OTEL_EXPORTER_OTLP_ENDPOINT is set and the application has none."""

import logging
import os
import threading
from collections.abc import Sequence

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

_LAST_WAIT = 2.0

log = logging.getLogger("secondguess")


def resource() -> Resource:
    """The service, as the standard variables name it, or else `secondguess`."""
    named = os.environ.get("OTEL_SERVICE_NAME") or "service.name=" in os.environ.get(
        "OTEL_RESOURCE_ATTRIBUTES", ""
    )
    return Resource.create({} if named else {"service.name": "secondguess"})


class Collector(SpanExporter):
    """Sends in the background. When the collector is down it warns once, and never holds up the run."""

    def __init__(self) -> None:
        self._otlp: SpanExporter = OTLPSpanExporter()
        self._warned = False
        self.provider = TracerProvider(resource=resource(), shutdown_on_exit=False)
        self.provider.add_span_processor(
            BatchSpanProcessor(self, max_queue_size=32_768, schedule_delay_millis=500)
        )

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        thread = threading.get_ident()

        def others_only(record: logging.LogRecord) -> bool:
            return record.thread != thread

        noisy = [
            logging.getLogger(name)
            for name in list(logging.root.manager.loggerDict)
            if name.startswith("opentelemetry.exporter")
        ]
        for logger in noisy:
            logger.addFilter(others_only)
        try:
            outcome = self._otlp.export(spans)
        except Exception:
            outcome = SpanExportResult.FAILURE
        finally:
            for logger in noisy:
                logger.removeFilter(others_only)
        if outcome is not SpanExportResult.SUCCESS:
            self._warn()
        return outcome

    def _warn(self) -> None:
        if not self._warned:
            self._warned = True
            log.warning(
                "The OTLP collector did not take every span. A stored run can be sent later with `export`."
            )

    def shutdown(self) -> None:
        self._otlp.shutdown()

    def close(self) -> None:
        last = threading.Thread(target=self.provider.shutdown, daemon=True)
        last.start()
        last.join(_LAST_WAIT)
        if last.is_alive():
            self._warn()
            self._otlp.shutdown()
