"""What Phoenix, MLflow and Langfuse share: each takes spans as OTLP, and scores through an API of its own."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import httpx
from tenacity import Retrying, retry_if_result, stop_after_delay, wait_exponential

from secondguess.core.errors import InputError, Unfinished
from secondguess.core.records import Score, Span
from secondguess.core.values import fingerprint
from secondguess.store.sqlite import Store
from secondguess.traces import otlp
from secondguess.traces.conventions import OPERATION
from secondguess.traces.exporter import address, quoted, read_reply, rejection
from secondguess.traces.settings import TRACES_PATH

_PATIENCE = 600.0
_BUSY = (429, 503)


@dataclass(frozen=True)
class SpanScore:
    """A score on any span, ours or not. The ids are hex, and `time` is the span's end in Unix nanoseconds."""

    trace_id: str
    span_id: str
    score: Score
    time: int | None = None
    labels: Mapping[str, str] = field(default_factory=dict)

    @property
    def metadata(self) -> dict[str, str]:
        return {**self.labels, **({"judge": self.score.judge} if self.score.judge else {})}

    def values(self) -> Iterator[tuple[str, str, float | str]]:
        """(id, name, value) for a backend whose scores hold one value. The id is the same in every export.

        A label goes under NAME_label, so that no name mixes numbers and words.
        """
        score = self.score
        for name, value in ((score.name, score.value), (f"{score.name}_label", score.label)):
            if value is not None:
                yield fingerprint(self.trace_id, self.span_id, score.path, name)[:32], name, value


def stored_scores(store: Store) -> Iterator[SpanScore]:
    for episode, scores in store.episodes():
        for score in scores:
            span = episode.span_at(score.path)
            yield SpanScore(span.trace_id, span.span_id, score, span.end, episode.labels)


def credential(variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"{variable} holds a character that no key has.")
    return value


class Backend(ABC):
    """It is sent its own credentials, and not the OTEL_* headers, which may hold another service's key."""

    name: ClassVar[str]
    example: ClassVar[str]
    credentials: ClassVar[str]
    """What to set when the server refuses us."""
    otlp_base: ClassVar[str] = ""
    patience: float | None = None
    """Seconds to wait for a busy server, in place of the ten minutes that a large export may need."""

    def __init__(self, url: str, *, token: str = "", login: tuple[str, str] | None = None) -> None:
        parts = address(url, self.example)
        path = parts.path.rstrip("/").removesuffix(TRACES_PATH).removesuffix(self.otlp_base)
        self._where = f"{self.name} at {parts.netloc.rpartition('@')[2]}"
        self._secrets = [token, parts.password or "", login[1] if login else ""]
        self._http = httpx.Client(
            base_url=parts._replace(path=path, fragment="").geturl(),
            headers={"Authorization": f"Bearer {token}"} if token else {},
            auth=login,
            timeout=60,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._http.close()

    def send(self, spans: Iterable[Span]) -> int:
        """Returns how many were sent."""
        count, headers = 0, {"Content-Type": "application/x-protobuf"} | self._span_headers()
        # Each `evaluate` span would repeat a score, and together they bury the decision's own steps.
        for batch in otlp.span_batches(span for span in spans if span.attributes[OPERATION] != "evaluate"):
            body = otlp.request(batch).SerializeToString()
            reply = self._request(
                "POST", self.otlp_base + TRACES_PATH, "spans", content=body, headers=headers
            )
            if fault := rejection(read_reply(reply.content), self._secrets):
                raise Unfinished(f"{self._where} {fault}, after {count}.")
            count += len(batch)
        return count

    @abstractmethod
    def send_scores(self, scores: Iterable[SpanScore]) -> int:
        """Put scores on spans that the server has. One sent before is replaced. Returns how many it now holds."""

    def _span_headers(self) -> dict[str, str]:
        return {}

    def _request(
        self,
        method: str,
        path: str,
        what: str,
        *,
        wait_on: Sequence[int] = (),
        accept: Sequence[int] = (),
        **request: Any,
    ) -> httpx.Response:
        """A reply that succeeded or has a status to `accept`. It is asked for again while the server is busy."""
        not_yet = (*_BUSY, *wait_on)
        patiently = Retrying(
            retry=retry_if_result(lambda response: response.status_code in not_yet),
            wait=wait_exponential(0.1, max=2),
            stop=stop_after_delay(self.patience or _PATIENCE),
            retry_error_callback=lambda state: state.outcome and state.outcome.result(),
        )
        try:
            response: httpx.Response = patiently(self._http.request, method, path, **request)
        except httpx.HTTPError as error:
            raise Unfinished(f"Cannot reach {self._where} ({type(error).__name__}). Is it running?") from None
        status = response.status_code
        if response.is_success or status in accept:
            return response
        said = self._said(response)
        if status in (401, 403):
            raise InputError(f"{self._where} refused the {what}{said}. Set {self.credentials}.")
        if status in not_yet:
            raise Unfinished(f"{self._where} has not yet stored every span, so some {what} are missing.")
        raise Unfinished(f"{self._where} did not take the {what} (status {status}){said}. Check the address.")

    def _said(self, response: httpx.Response) -> str:
        if not response.text.strip() or "html" in response.headers.get("Content-Type", ""):
            return ""
        sent = response.request.headers.get("Authorization", "").rpartition(" ")[2]
        return f": {quoted(response.text, [*self._secrets, sent])}"

    def _field(self, response: httpx.Response, *keys: str) -> Any:
        try:
            found = response.json()
            for key in keys:
                found = found[key]
        except (ValueError, LookupError, TypeError):
            raise Unfinished(
                f"{self._where} did not answer as {self.name} does. Check the address."
            ) from None
        return found
