"""A stored run in Arize Phoenix, which shows a score only as an annotation on its span."""

import os
from collections.abc import Iterable, Iterator
from typing import Any, Self

import httpx
from tenacity import Retrying, retry_if_result, stop_after_delay, wait_exponential

from secondguess.core.errors import InputError, Unfinished
from secondguess.core.records import Span
from secondguess.store.sqlite import Store
from secondguess.traces import otlp
from secondguess.traces.collector import address
from secondguess.traces.conventions import OPERATION
from secondguess.traces.settings import TRACES_PATH

_PATIENCE = 600.0


def annotations(store: Store) -> Iterator[dict[str, Any]]:
    """Phoenix keeps one annotation for each span, name and identifier, so a second export replaces it."""
    for episode, scores in store.episodes():
        for score in scores:
            yield {
                "span_id": episode.span_at(score.path).span_id,
                "name": score.name,
                "identifier": score.path,
                "annotator_kind": "LLM" if score.judge else "CODE",
                "result": {"score": score.value, "label": score.label, "explanation": score.explanation},
                "metadata": episode.labels | ({"judge": score.judge} if score.judge else {}),
            }


class Phoenix:
    """It is sent PHOENIX_API_KEY, and not the OTEL_* headers, which may hold another service's key."""

    def __init__(self, url: str) -> None:
        parts = address(url, "http://localhost:6006")
        key = os.environ.get("PHOENIX_API_KEY", "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError("PHOENIX_API_KEY holds a character that no key has.")
        self._name = f"Phoenix at {parts.netloc.rpartition('@')[2]}"
        self._http = httpx.Client(
            base_url=parts._replace(path=parts.path.rstrip("/").removesuffix(TRACES_PATH)).geturl(),
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=60,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._http.close()

    def send(self, spans: Iterable[Span]) -> int:
        """Returns how many were sent. Phoenix answers 503 while its queue is full."""
        count, protobuf = 0, {"Content-Type": "application/x-protobuf"}
        # Each `evaluate` span would repeat an annotation, and together they bury the decision's own steps.
        for batch in otlp.batches(span for span in spans if span.attributes[OPERATION] != "evaluate"):
            body = otlp.request(batch).SerializeToString()
            self._post(TRACES_PATH, "spans", 503, content=body, headers=protobuf)
            count += len(batch)
        return count

    def annotate(self, scores: Iterable[dict[str, Any]]) -> int:
        """Returns how many were stored. Phoenix answers 404 until their spans have left its queue."""
        count = 0
        for batch in otlp.batches(scores):
            self._post("/v1/span_annotations", "scores", 404, json={"data": batch}, params={"sync": "true"})
            count += len(batch)
        return count

    def _post(self, path: str, what: str, not_yet: int, **request: Any) -> None:
        patiently = Retrying(
            retry=retry_if_result(lambda response: response.status_code == not_yet),
            wait=wait_exponential(0.1, max=2),
            stop=stop_after_delay(_PATIENCE),
            retry_error_callback=lambda state: state.outcome and state.outcome.result(),
        )
        try:
            response = patiently(self._http.post, path, **request)
        except httpx.HTTPError as error:
            raise Unfinished(f"Cannot reach {self._name} ({type(error).__name__}). Is it running?") from None
        status = response.status_code
        if status in (401, 403):
            raise InputError(f"{self._name} refused the {what}. Set PHOENIX_API_KEY to a key that may write.")
        if status == not_yet:
            raise Unfinished(f"{self._name} has not yet stored every span, so some {what} are missing.")
        if not response.is_success:
            raise Unfinished(f"{self._name} did not take the {what} (status {status}). Check the address.")
