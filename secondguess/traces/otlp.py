"""A stored run's spans as OTLP: sent to a collector, or written as JSON."""

import base64
import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TextIO, TypeVar

from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, Status, StatusCode

from secondguess.core.errors import Unfinished
from secondguess.core.records import Span
from secondguess.store.sqlite import Store
from secondguess.traces import conventions, settings
from secondguess.traces.collector import Exporter, address, resource
from secondguess.traces.content import with_content
from secondguess.traces.live import SCOPE, span_context, span_kind

T = TypeVar("T")

_BATCH = 512


def stored_spans(store: Store, *, content: bool = False) -> Iterator[Span]:
    """Every span of the latest command, with an `evaluate` span for each score."""
    for episode, scores in store.episodes():
        yield from with_content(episode, store) if content else episode.spans
        for score in scores:
            yield conventions.evaluation(episode.span_at(score.path), score)


def send(spans: Iterable[Span], url: str | None = None) -> int:
    """Send spans to an OTLP/HTTP collector, by default the one of the OTEL_* variables. Returns how many."""
    if url:
        parts = address(url, "http://localhost:4318")
        base = parts.path.rstrip("/").removesuffix(settings.TRACES_PATH)
        url = parts._replace(path=base + settings.TRACES_PATH).geturl()
    exporter, count = Exporter(url or settings.endpoint() or ""), 0
    try:
        for batch in batches(spans):
            if exporter.export(_readables(batch)) is not SpanExportResult.SUCCESS:
                raise Unfinished(
                    f"The collector at {exporter.host} did not take the spans, after {count}."
                    " Check that it runs, its HTTP port, and any key in OTEL_EXPORTER_OTLP_HEADERS."
                )
            count += len(batch)
    finally:
        exporter.shutdown()
    return count


def write_json(spans: Iterable[Span], file: TextIO) -> int:
    """Write spans as OTLP JSON, one request a line. Returns how many."""
    count = 0
    for batch in batches(spans):
        fields = MessageToDict(request(batch), use_integers_for_enums=True)
        file.write(json.dumps(_hex_ids(fields), separators=(",", ":")) + "\n")
        count += len(batch)
    return count


def _hex_ids(node: Any) -> Any:
    """OTLP JSON differs from protobuf's own JSON in having ids in hex."""
    if isinstance(node, list):
        return [_hex_ids(item) for item in node]
    if not isinstance(node, dict):
        return node
    ids = ("traceId", "spanId", "parentSpanId")
    return {
        key: base64.b64decode(value).hex() if key in ids else _hex_ids(value) for key, value in node.items()
    }


def batches(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, _BATCH)):
        yield batch


def request(spans: Iterable[Span]) -> Any:
    """The protobuf message that carries these spans."""
    return encode_spans(_readables(spans))


def _readables(spans: Iterable[Span]) -> list[ReadableSpan]:
    service = resource()
    return [_readable(span, service) for span in spans]


def _readable(span: Span, service: Resource) -> ReadableSpan:
    event = conventions.evaluation_event(span)
    return ReadableSpan(
        name=span.name,
        context=span_context(span.trace_id, span.span_id),
        parent=span_context(span.trace_id, span.parent_id) if span.parent_id else None,
        resource=service,
        attributes=span.attributes,
        events=[Event(conventions.EVALUATION_EVENT, event, span.end)] if event else [],
        links=[Link(span_context(link.trace_id, link.span_id)) for link in span.links],
        kind=span_kind(span),
        status=Status(StatusCode.ERROR, span.error) if span.error else Status(),
        start_time=span.start,
        end_time=span.end,
        instrumentation_scope=InstrumentationScope(SCOPE),
    )
