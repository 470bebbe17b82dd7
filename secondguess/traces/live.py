"""Sends spans as they happen: to the application's tracer provider, or else to the OTLP endpoint."""

import contextvars
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from opentelemetry import trace
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.trace import Link, NonRecordingSpan, SpanContext, SpanKind, StatusCode, TraceFlags

from secondguess.core.records import Attributes, Call, Span, SpanId
from secondguess.traces import conventions, settings

SCOPE = "secondguess"

_chosen_id = contextvars.ContextVar[str | None]("secondguess_span_id", default=None)


class _Ids(IdGenerator):
    """The SDK draws ids from `random`, so an application that seeds it would repeat them."""

    def generate_span_id(self) -> int:
        return int(_chosen_id.get() or secrets.token_hex(8), 16)

    def generate_trace_id(self) -> int:
        return secrets.randbits(128)


def span_context(trace_id: str, span_id: str) -> SpanContext:
    return SpanContext(int(trace_id, 16), int(span_id, 16), False, TraceFlags(TraceFlags.SAMPLED))


def span_kind(span: Span) -> SpanKind:
    return SpanKind.CLIENT if span.attributes[conventions.OPERATION] == "chat" else SpanKind.INTERNAL


class Live:
    """Opens spans. They are always recorded, and are also sent if anyone listens."""

    def __init__(self, silent: bool = False) -> None:
        self._own = None
        self._tracer = None
        if silent:
            return
        provider = trace.get_tracer_provider()
        if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
            url = settings.endpoint()
            if url is None or settings.disabled():
                return
            from secondguess.traces.collector import connect

            self._own = connect(url)
            if self._own is None:
                return
            provider = self._own.provider
        self._tracer = provider.get_tracer(SCOPE)
        if hasattr(self._tracer, "id_generator"):
            self._tracer.id_generator = _Ids()
        self._content = settings.content()

    @property
    def listening(self) -> bool:
        return self._tracer is not None

    @contextmanager
    def span(
        self, name: str, path: str, attributes: Attributes, parent: Span | None, links: Sequence[SpanId] = ()
    ) -> Iterator[Span]:
        """A span under `parent`, or without one under whatever span the application has open."""
        span = Span(
            trace_id=parent.trace_id if parent else secrets.token_hex(16),
            span_id=secrets.token_hex(8),
            parent_id=parent.span_id if parent else None,
            name=name,
            path=path,
            start=time.time_ns(),
            attributes=attributes,
            links=list(links),
        )
        with self._sending(span):
            try:
                yield span
            except BaseException as error:
                span.error = span.attributes["error.type"] = type(error).__name__
                raise
            finally:
                span.end = time.time_ns()

    def send(self, span: Span) -> None:
        """Send a span that is already complete."""
        with self._sending(span):
            pass

    def show(self, call: Call) -> None:
        """Put a call's text on the open span, if the user asked for text to be exported."""
        if self._tracer and self._content:
            trace.get_current_span().set_attributes(conventions.content(call))

    @contextmanager
    def _sending(self, span: Span) -> Iterator[None]:
        if self._tracer is None:
            yield
            return
        around = trace.get_current_span().get_span_context()
        context = None
        if span.parent_id and around.span_id != int(span.parent_id, 16):
            context = trace.set_span_in_context(NonRecordingSpan(span_context(span.trace_id, span.parent_id)))
        links = [Link(span_context(link.trace_id, link.span_id)) for link in span.links]
        token = _chosen_id.set(span.span_id)
        sent = self._tracer.start_span(
            span.name, context, span_kind(span), span.attributes, links, span.start
        )
        _chosen_id.reset(token)
        ids = sent.get_span_context()
        if ids.is_valid and ids.span_id != around.span_id:
            span.trace_id, span.span_id = f"{ids.trace_id:032x}", f"{ids.span_id:016x}"
            if around.is_valid and not span.parent_id:
                span.parent_id = f"{around.span_id:016x}"
        try:
            with trace.use_span(sent, record_exception=False, set_status_on_exception=False):
                yield
        finally:
            sent.set_attributes(span.attributes)
            if event := conventions.evaluation_event(span):
                sent.add_event(conventions.EVALUATION_EVENT, event, span.end)
            if span.error:
                sent.set_status(StatusCode.ERROR, span.error)
            sent.end(span.end)

    def close(self) -> None:
        if self._own is not None:
            self._own.close()
