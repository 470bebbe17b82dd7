"""Arize Phoenix, which shows a score only as an annotation on its span."""

from collections.abc import Iterable
from typing import Any

from secondguess.traces import otlp
from secondguess.traces.backend import Backend, SpanScore, credential


class Phoenix(Backend):
    name = "Phoenix"
    example = "http://localhost:6006"
    credentials = "PHOENIX_API_KEY to a key that may write"

    def __init__(self, url: str) -> None:
        super().__init__(url, token=credential("PHOENIX_API_KEY"))

    def send_scores(self, scores: Iterable[SpanScore]) -> int:
        count = 0
        for batch in otlp.batches(map(_annotation, scores)):
            # Phoenix answers 404 until their spans have left its queue.
            self._request(
                "POST", "/v1/span_annotations?sync=true", "scores", wait_on=[404], json={"data": batch}
            )
            count += len(batch)
        return count


def _annotation(placed: SpanScore) -> dict[str, Any]:
    """Phoenix keeps one annotation for each span, name and identifier, so a second export replaces it."""
    score = placed.score
    return {
        "span_id": placed.span_id,
        "name": score.name,
        "identifier": score.path,
        "annotator_kind": "LLM" if score.judge else "CODE",
        "result": {"score": score.value, "label": score.label, "explanation": score.explanation},
        "metadata": placed.metadata,
    }
