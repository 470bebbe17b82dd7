"""An OTLP collector as the standard OTEL_* variables describe it, and our own provider that sends to it."""

import logging
import os
import threading
from collections.abc import Sequence
from urllib.parse import SplitResult, urlsplit

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

from secondguess.core.errors import InputError
from secondguess.traces import settings

_LAST_WAIT = 2.0

log = logging.getLogger("secondguess")

_failing: set[str] = set()
"""Endpoints that failed when last tried. It outlives a command, since each `decide` is one."""


def resource() -> Resource:
    """The service, as the standard variables name it, or else `secondguess`."""
    named = os.environ.get("OTEL_SERVICE_NAME") or "service.name=" in os.environ.get(
        "OTEL_RESOURCE_ATTRIBUTES", ""
    )
    return Resource.create({} if named else {"service.name": "secondguess"})


def address(url: str, example: str) -> SplitResult:
    """The parts of a web address. The error leaves it out, since it may hold a password."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    except ValueError:
        pass
    raise InputError(f"An endpoint is an address that starts with http:// or https://, as in {example}.")


class Exporter(SpanExporter):
    """The SDK's exporter, without its log line for each retry. A failure is a result, never an exception."""

    def __init__(self, url: str) -> None:
        settings.require_protocol()
        self.host = address(url, "http://localhost:4318").hostname
        try:
            self._otlp: SpanExporter = OTLPSpanExporter(endpoint=url)
        except Exception as error:
            raise InputError(f"An OTEL_EXPORTER_OTLP_* variable cannot be used: {error}") from None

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
            return self._otlp.export(spans)
        except Exception:
            return SpanExportResult.FAILURE
        finally:
            for logger in noisy:
                logger.removeFilter(others_only)

    def shutdown(self) -> None:
        self._otlp.shutdown()


class Collector(Exporter):
    """Sends in the background. When the collector is down it warns once, and never holds up the run."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._url = url
        self._stopped = threading.Lock()
        self._complete = True
        self.provider = TracerProvider(resource=resource(), shutdown_on_exit=False)
        self.provider.add_span_processor(
            BatchSpanProcessor(self, max_queue_size=32_768, schedule_delay_millis=500)
        )

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        outcome = super().export(spans)
        if outcome is not SpanExportResult.SUCCESS:
            self._fail()
        elif self._complete:
            _failing.discard(self._url)
        return outcome

    def _fail(self) -> None:
        if self._complete:
            self._complete = False
            _warn(self._url, f"The OTLP collector at {self.host} did not take every span.")

    def shutdown(self) -> None:
        if self._stopped.acquire(blocking=False):
            super().shutdown()

    def close(self) -> None:
        """Send what is left. Only a collector that is not known to be failing is waited for."""
        last = threading.Thread(target=self.provider.shutdown, daemon=True)

        def give_up() -> None:
            last.join(_LAST_WAIT)
            if last.is_alive():
                self._fail()
                self.shutdown()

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
