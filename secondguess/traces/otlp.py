"""A stored run's spans as OTLP: sent to a collector, or written as JSON."""

import base64
import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TextIO, TypeVar

from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.logs import ReadableLogRecord
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, Status, StatusCode

from secondguess.core.errors import Unfinished
from secondguess.core.records import Span, SpanId
from secondguess.store.sqlite import Store
from secondguess.traces import conventions, settings
from secondguess.traces.content import with_content
from secondguess.traces.exporter import Exporter, address, resource
from secondguess.traces.live import SCOPE, log_event, span_context, span_kind

T = TypeVar("T")

_BATCH = 512
_BATCH_BYTES = 3_000_000
"""A gRPC server takes 4 MB in a request by default."""


def stored_spans(store: Store, *, content: bool = False) -> Iterator[Span]:
    """Every span of the latest command, each after its parent, with an `evaluate` span for each score."""
    for episode, scores in store.episodes():
        yield from _rooted(with_content(episode.spans, store, episode) if content else episode.spans)
        for score in scores:
            judged = episode.span_at(score.path)
            yield conventions.evaluation(judged.id, judged.end, score)
    for spans in store.traces():
        yield from _rooted(with_content(spans, store) if content else spans)


def _rooted(spans: list[Span]) -> list[Span]:
    """The application's span around a trace of ours is not in the run, so it is linked to and not the parent."""
    root, *others = spans
    if root.parent_id:
        caller = SpanId(trace_id=root.trace_id, span_id=root.parent_id)
        root = root.model_copy(update={"parent_id": None, "links": [*root.links, caller]})
    return [root, *others]


def send(spans: Iterable[Span], url: str | None = None) -> int:
    """Send spans to a collector, by default the one of the OTEL_* variables. Returns how many."""
    exporter = Exporter(_endpoint(url, "traces") or "")
    return _deliver(exporter, map(_readables, span_batches(spans)))


def send_events(spans: Iterable[Span], url: str | None = None) -> int | None:
    """Send the log event of each `evaluate` span. Returns how many, or None if the collector takes no logs."""
    if not settings.wanted("logs") or not (endpoint := _endpoint(url, "logs")):
        return 0
    exporter, service, scope = Exporter(endpoint, "logs"), resource(), InstrumentationScope(SCOPE)
    events = (log_event(span) for span in spans if span.attributes[conventions.OPERATION] == "evaluate")
    try:
        return _deliver(exporter, batches(ReadableLogRecord(event, service, scope) for event in events))
    except Unfinished:
        if exporter.unsupported:
            return None
        raise


def _endpoint(url: str | None, signal: settings.Signal) -> str | None:
    if not url or settings.grpc(signal):
        return url or settings.endpoint(signal)
    parts = address(url, "http://localhost:4318")
    base = parts.path.rstrip("/").removesuffix(settings.TRACES_PATH)
    return parts._replace(path=f"{base}/v1/{signal}").geturl()


def _deliver(exporter: Exporter, batched: Iterable[list[Any]]) -> int:
    count = 0
    try:
        for batch in batched:
            if fault := exporter.send(batch):
                advice = (
                    "Check that it runs, its port and protocol, and any key in OTEL_EXPORTER_OTLP_HEADERS."
                    if exporter.signal == "traces"
                    else "It has the spans. To send it no logs, set OTEL_LOGS_EXPORTER=none."
                )
                raise Unfinished(f"The collector at {exporter.host} {fault}, after {count}. {advice}")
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


def batches(items: Iterable[T], size: int = _BATCH) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def span_batches(spans: Iterable[Span]) -> Iterator[list[Span]]:
    """Batches that stay small enough for one request when the spans hold prompts."""
    batch: list[Span] = []
    size = 0
    for span in spans:
        own = len(json.dumps(span.attributes))
        if batch and (len(batch) == _BATCH or size + own > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(span)
        size += own
    if batch:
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
