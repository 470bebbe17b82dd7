"""MLflow's tracking server, which shows a score only as an assessment of its trace."""

import os
from collections.abc import Iterable
from itertools import groupby
from typing import Any

from secondguess.core.errors import InputError
from secondguess.traces.backend import Backend, SpanScore, credential

_EXPERIMENTS = "/api/2.0/mlflow/experiments"
_TRACES = "/api/3.0/mlflow/traces"


class MLflow(Backend):
    name = "MLflow"
    example = "http://localhost:5000"
    credentials = "MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD"

    def __init__(self, url: str) -> None:
        user, password = (os.environ.get(f"MLFLOW_TRACKING_{part}") for part in ("USERNAME", "PASSWORD"))
        login = (user, password) if user and password else None
        super().__init__(url, token=credential("MLFLOW_TRACKING_TOKEN"), login=login)

    def _span_headers(self) -> dict[str, str]:
        return {"x-mlflow-experiment-id": credential("MLFLOW_EXPERIMENT_ID") or self._named_experiment()}

    def _named_experiment(self) -> str:
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or "secondguess"
        query = {"experiment_name": name}
        found = self._request("GET", f"{_EXPERIMENTS}/get-by-name", "experiment", accept=[404], params=query)
        if not found.is_success:
            made = self._request("POST", f"{_EXPERIMENTS}/create", "experiment", json={"name": name})
            return str(self._field(made, "experiment_id"))
        if self._field(found, "experiment", "lifecycle_stage") == "deleted":
            raise InputError(
                f"MLflow's experiment {name!r} is deleted. Restore it, or set MLFLOW_EXPERIMENT_NAME."
            )
        return str(self._field(found, "experiment", "experiment_id"))

    def send_scores(self, scores: Iterable[SpanScore]) -> int:
        count = 0
        for trace_id, of_trace in groupby(scores, lambda placed: placed.trace_id):
            trace = f"{_TRACES}/tr-{trace_id}"
            about = self._field(self._request("GET", trace, "scores"), "trace", "trace_info")
            held = {each["assessment_id"]: each for each in about.get("assessments", [])}
            for placed in of_trace:
                for id, name, value in placed.values():
                    new = _assessment(placed, f"a-{id}", name, value)
                    self._put(trace, new, held.get(new["assessment_id"]))
                    held[new["assessment_id"]] = new
                    count += 1
        return count

    def _put(self, trace: str, new: dict[str, Any], old: dict[str, Any] | None) -> None:
        """MLflow refuses a second assessment with the same id, so one that has changed is updated."""
        if old is None:
            self._request("POST", f"{trace}/assessments", "scores", json={"assessment": new})
        elif (old.get("feedback"), old.get("rationale", "")) != (new["feedback"], new["rationale"]):
            change = {"assessment": new, "update_mask": "feedback,rationale,metadata"}
            self._request("PATCH", f"{trace}/assessments/{new['assessment_id']}", "scores", json=change)


def _assessment(placed: SpanScore, id: str, name: str, value: float | str) -> dict[str, Any]:
    score = placed.score
    return {
        "assessment_id": id,
        "assessment_name": name,
        "trace_id": f"tr-{placed.trace_id}",
        "span_id": placed.span_id,
        "source": {
            "source_type": "LLM_JUDGE" if score.judge else "CODE",
            "source_id": score.judge or score.scorer or "secondguess",
        },
        "feedback": {"value": value},
        "rationale": score.explanation or "",
        "metadata": placed.metadata,
    }
