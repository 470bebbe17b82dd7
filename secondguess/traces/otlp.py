"""A stored run's spans as OTLP: sent to a collector, or written as JSON."""

import base64
import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TextIO
from urllib.parse import urlsplit

from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, Status, StatusCode

from secondguess.core.errors import InputError, Unfinished
from secondguess.traces import conventions
from secondguess.traces.collector import resource
from secondguess.traces.live import SCOPE, span_context, span_kind
from secondguess.traces.records import Span
from secondguess.traces.store import Store

_BATCH = 512


def stored_spans(store: Store, *, content: bool = False) -> Iterator[Span]:
    """Every span of the latest command, with an `evaluate` span for each score."""
    for episode, scores in store.episodes():
        for span in episode.spans:
            key = span.attributes.get(conventions.CALL) if content else None
            call = store.call(str(key)) if key else None
            yield (
                span.model_copy(update={"attributes": span.attributes | conventions.content(call)})
                if call
                else span
            )
        for score in scores:
            yield conventions.evaluation(episode.span_at(score.path), score)


def send(spans: Iterable[Span], url: str) -> int:
    """Send spans to an OTLP/HTTP collector, with the headers of the OTEL_* variables. Returns how many."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.netloc:
        raise InputError("An OTLP endpoint starts with http:// or https://, as in http://localhost:4318.")
    if not parts.path.rstrip("/").endswith("/v1/traces"):
        url = parts._replace(path=parts.path.rstrip("/") + "/v1/traces").geturl()
    exporter: SpanExporter = OTLPSpanExporter(endpoint=url)
    count = 0
    try:
        for batch in _batches(spans):
            if exporter.export(batch) is not SpanExportResult.SUCCESS:
                raise Unfinished(f"The collector at {parts.hostname} did not take the spans, after {count}.")
            count += len(batch)
    finally:
        exporter.shutdown()
    return count


def write_json(spans: Iterable[Span], file: TextIO) -> int:
    """Write spans as OTLP JSON, one request a line. Returns how many."""
    count = 0
    for batch in _batches(spans):
        request = MessageToDict(encode_spans(batch), use_integers_for_enums=True)
        file.write(json.dumps(_hex_ids(request), separators=(",", ":")) + "\n")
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


def _batches(spans: Iterable[Span]) -> Iterator[list[ReadableSpan]]:
    service, remaining = resource(), iter(spans)
    while batch := [_readable(span, service) for span in islice(remaining, _BATCH)]:
        yield batch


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
