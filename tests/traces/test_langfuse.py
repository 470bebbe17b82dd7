"""Against Langfuse's published schema: the request types of its SDK, which are generated from it."""

import base64
import json

import pytest
from langfuse.api import LangfuseAPI
from langfuse.api.core.serialization import convert_and_respect_annotation_metadata
from langfuse.api.scores.types import CreateScoreBatchResults, CreateScoreRequest, CreateScoresRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from secondguess import Run, audit
from secondguess.core.records import Score
from secondguess.traces.backend import SpanScore
from secondguess.traces.langfuse import Langfuse
from tests.support import teams
from tests.support.server import Response, Server

SECRET = "sk-lf-0123456789"
ACCEPTED = Response(202, {"message": "Accepted"})


@pytest.fixture(autouse=True)
def keys(no_settings, monkeypatch):
    monkeypatch.setenv("LANGFUSE_PUBLIC_KEY", "pk-lf-1")
    monkeypatch.setenv("LANGFUSE_SECRET_KEY", SECRET)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, team = tmp_path_factory.mktemp("run"), teams.team("pipeline", teams.script())
    audit(team, teams.tasks(1), skill=teams.SKILL, conditions=["correct"], repeats=1, run=Run(folder))
    return folder


def test_our_requests_are_those_that_the_schema_makes_of_the_same_scores(cli, run):
    with Server(Response(body={}), ACCEPTED, Response(body={}), ACCEPTED) as server:
        assert cli("export", run, "--langfuse", server.origin).status == 0
        spans, scores = server.requests
        fields = convert_and_respect_annotation_metadata(
            object_=scores.body, annotation=CreateScoresRequest, direction="read"
        )
        parsed = [CreateScoreRequest.model_validate(each) for each in fields]
        sdk = LangfuseAPI(base_url=server.origin, username="pk-lf-1", password=SECRET)
        sdk.opentelemetry.export_traces(resource_spans=[])
        sdk.scores.create(request=parsed)
    for ours, theirs in zip(server.requests[:2], server.requests[2:], strict=True):
        assert (ours.path, ours.headers["Authorization"]) == (theirs.path, theirs.headers["Authorization"])
    assert not any(each.model_extra for each in parsed)
    untimed = [
        [each | {"timestamp": each["timestamp"][:19]} for each in r.body] for r in server.requests[1::2]
    ]
    assert untimed[0] == untimed[1]
    assert spans.headers["x-langfuse-ingestion-version"] == "4"
    sent = ExportTraceServiceRequest.FromString(spans.data).resource_spans[0].scope_spans[0].spans
    names = {(span.trace_id.hex(), span.span_id.hex()): span.name for span in sent}
    found = {(names[s.trace_id, s.observation_id], s.name, s.value, s.data_type.value) for s in parsed}
    assert ("invoke_agent team", "laundered", 1, "NUMERIC") in found
    assert ("invoke_agent team", "uptake_label", "silent", "CATEGORICAL") in found


def test_a_second_export_repeats_each_id_and_timestamp(cli, run):
    with Server(ACCEPTED) as server:
        for url in (server.origin, f"{server.origin}/api/public/otel/v1/traces"):
            cli("export", run, "--langfuse", url)
    first, second = (request.body for request in server.requests if request.path == "/api/public/scores")
    assert (first, len({each["id"] for each in first})) == (second, len(first))


def test_a_score_needs_only_the_ids_of_its_span():
    score = Score(name="cause", path="", value=0.5, label="found", explanation="Why.")
    with Server(Response(429), ACCEPTED) as server, Langfuse(server.origin) as langfuse:
        assert langfuse.send_scores([SpanScore("a" * 32, "b" * 16, score)]) == 2
    sent = [(s["name"], s["value"], s["observationId"], s["comment"]) for s in server.requests[1].body]
    assert sent == [("cause", 0.5, "b" * 16, "Why."), ("cause_label", "found", "b" * 16, "Why.")]


def test_scores_that_are_rejected_in_a_207_fail_the_export(cli, run):
    results = CreateScoreBatchResults(accepted=1, rejected=2, errors=[{"message": "Bad-value"}])
    with Server(Response(), Response(207, json.loads(results.model_dump_json()))) as server:
        outcome = cli("export", run, "--langfuse", server.origin)
    assert (outcome.status, "rejected 2" in outcome.stderr, "Bad-value" in outcome.stderr) == (3, True, True)


def test_a_missing_or_refused_key_is_named_and_never_printed(cli, run, monkeypatch):
    encoded = base64.b64encode(f"pk-lf-1:{SECRET}".encode()).decode()
    with Server(Response(401, {"message": f"No such key: {SECRET} {encoded}"})) as server:
        refused = cli("export", run, "--langfuse", server.origin)
        monkeypatch.delenv("LANGFUSE_SECRET_KEY")
        missing = cli("export", run, "--langfuse", server.origin)
    assert len(server.requests) == 1
    for outcome in (refused, missing):
        assert (outcome.status, "LANGFUSE_SECRET_KEY" in outcome.stderr) == (2, True)
        assert SECRET not in outcome.stderr and encoded not in outcome.stderr
