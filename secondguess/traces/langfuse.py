"""Langfuse, which shows a score only when it comes through its scores API."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from secondguess.core.errors import InputError, Unfinished
from secondguess.traces import otlp
from secondguess.traces.backend import Backend, SpanScore, credential

_SCORES_AT_ONCE = 100


class Langfuse(Backend):
    name = "Langfuse"
    example = "https://cloud.langfuse.com"
    credentials = "LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY to the keys of a project on that server"
    otlp_base = "/api/public/otel"

    def __init__(self, url: str) -> None:
        login = credential("LANGFUSE_PUBLIC_KEY"), credential("LANGFUSE_SECRET_KEY")
        if not all(login):
            raise InputError(f"Langfuse needs keys. Set {self.credentials}.")
        super().__init__(url, login=login)

    def _span_headers(self) -> dict[str, str]:
        # Without it, spans can take ten minutes to show.
        return {"x-langfuse-ingestion-version": "4"}

    def send_scores(self, scores: Iterable[SpanScore]) -> int:
        count = 0
        for batch in otlp.batches((body for placed in scores for body in _bodies(placed)), _SCORES_AT_ONCE):
            reply = self._request("POST", "/api/public/scores", "scores", json=batch)
            if reply.status_code == 207 and (rejected := self._field(reply, "rejected")):
                raise Unfinished(f"{self._where} rejected {rejected} of the scores{self._said(reply)}")
            count += len(batch)
        return count


def _bodies(placed: SpanScore) -> Iterator[dict[str, Any]]:
    """Langfuse replaces a score that has the same id and timestamp. With no timestamp it takes the present."""
    time = datetime.fromtimestamp(placed.time / 1e9, UTC) if placed.time else None
    for id, name, value in placed.values():
        body = {
            "id": id,
            "traceId": placed.trace_id,
            "observationId": placed.span_id,
            "name": name,
            "value": value,
            "dataType": "CATEGORICAL" if isinstance(value, str) else "NUMERIC",
            "comment": placed.score.explanation,
            "metadata": placed.metadata,
            "timestamp": time and time.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        }
        yield {key: member for key, member in body.items() if member is not None}
