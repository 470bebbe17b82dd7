"""The finding, as scores on the spans of the trace that it explains."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from secondguess.core.errors import InputError
from secondguess.core.records import Call, Score, SpanId
from secondguess.core.values import fingerprint
from secondguess.evaluators.why.report import WhyResult, walk
from secondguess.traces import conventions, otlp
from secondguess.traces.backend import SpanScore
from secondguess.traces.exporter import address
from secondguess.traces.phoenix import Phoenix


def scores(result: WhyResult) -> Iterator[tuple[str | None, Score]]:
    """The finding for the span that it explains, and each cause for the span that wrote it."""
    yield (
        result.span,
        Score(name="why", path=result.outcome, label=result.status, explanation=result.finding()),
    )
    for _, cause in walk(result.causes):
        yield (
            cause.span,
            Score(
                name="why_cause",
                path=fingerprint(result.span, result.outcome, cause.text),
                value=(cause.with_it.value or 0) - (cause.without_it.value or 0),
                label=cause.origin,
                explanation=f'"{cause.text}" ({cause.evidence}) led to span {result.span}: {result.outcome}.',
            ),
        )


@dataclass(frozen=True)
class Destinations:
    """The addresses that the user gave for a finding about the call of `span`."""

    span: SpanId
    phoenix: str | None
    collector: str | None

    def send(self, result: WhyResult) -> None:
        trace = self.span.trace_id
        placed = [SpanScore(trace, span, score) for span, score in scores(result) if span]
        if self.phoenix:
            with Phoenix(self.phoenix) as server:
                # The spans are old, so a Phoenix that lacks them will not get them.
                server.patience = 10
                server.send_scores(placed)
        if self.collector:
            now = time.time_ns()
            spans = [
                conventions.evaluation(SpanId(trace_id=trace, span_id=p.span_id), now, p.score)
                for p in placed
            ]
            otlp.send(spans, self.collector)
            otlp.send_events(spans, self.collector)


def destinations(call: Call, phoenix: str | None, collector: str | None) -> Destinations | None:
    """Refuses before the first call what could not be sent after the last."""
    if not (phoenix or collector):
        return None
    if call.span is None:
        raise InputError("This source has no spans to put a finding on. Leave out --phoenix and --otlp.")
    if phoenix:
        address(phoenix, "http://localhost:6006")
    return Destinations(call.span, phoenix, collector)
