import socket
from collections import Counter
from pathlib import Path

import pytest

from secondguess.store.sqlite import Store
from secondguess.traces.otlp import stored_spans
from tests.integration.servers import GRPC_PORT, eventually
from tests.support import teams
from tests.support.laundering import audit_laundering_team
from tests.support.quiz import quiz

HERE = Path(__file__).parent
FILTERED = """query ($project: ID!, $filter: String!) { node(id: $project) { ... on Project {
    spans(first: 1000, filterCondition: $filter) { edges { node { name context { spanId } } } } } } }"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    server = audit_laundering_team(folder)
    with Store(folder, write=False) as store:
        spans = list(stored_spans(store))
    scores = [span for span in spans if span.name.startswith("evaluate ")]
    return folder, [span for span in spans if span not in scores], scores, len(server.requests)


@pytest.fixture
def export(cli, phoenix, run, monkeypatch):
    """Exports once more, and returns the project's spans by id, and their annotations."""
    folder, sent, *_ = run
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "openinference.project.name=audit")

    def read(what, **query):
        return phoenix.get(f"/v1/projects/audit/{what}", params={"limit": 1000, **query}).json()["data"]

    def once():
        outcome = cli("export", folder, "--phoenix", phoenix.base_url, "--content")
        assert outcome.status == 0, outcome.stderr
        eventually(lambda: len(read("spans")) >= len(sent))
        spans = read("spans")
        assert len(spans) == len(sent)
        by_id = {span["context"]["span_id"]: span for span in spans}
        return by_id, read("span_annotations", span_ids=list(by_id))

    return once


def test_phoenix_holds_the_kinds_parents_and_tokens(export, run):
    (spans, _), (_, sent, _, calls) = export(), run
    assert {id: span["parent_id"] for id, span in spans.items()} == {s.span_id: s.parent_id for s in sent}
    assert {(span["name"].split()[0], span["span_kind"]) for span in spans.values()} == {
        ("invoke_workflow", "CHAIN"),
        ("invoke_agent", "AGENT"),
        ("answer", "CHAIN"),
        ("attribution", "CHAIN"),
        ("chat", "LLM"),
    }
    solvers = [span for span in spans.values() if span["name"] == "invoke_agent solver"]
    assert {spans[span["parent_id"]]["name"] for span in solvers} == {"invoke_agent team"}
    tokens = [
        sum(span["attributes"].get(f"llm.token_count.{kind}", 0) for span in spans.values())
        for kind in ("prompt", "completion")
    ]
    assert tokens == [10 * calls, 5 * calls]
    assert all(span["attributes"]["output.value"] for span in spans.values())


def test_every_score_is_an_annotation_and_a_second_export_adds_nothing(export, run):
    (spans, first), (rerun, second) = export(), export()
    scores = Counter((s.parent_id, s.name[9:]) for s in run[2])
    assert Counter((note["span_id"], note["name"]) for note in second) == scores
    assert (spans.keys(), {note["id"] for note in first}) == (rerun.keys(), {note["id"] for note in second})
    assert sorted(note["result"]["score"] for note in second if note["name"] == "laundered") == [0, 1]


@pytest.mark.parametrize(
    "condition", ["annotations['laundered'].score == 1", "annotations['uptake'].label == 'silent'"]
)
def test_the_documented_filters_find_the_swayed_decision(export, phoenix, condition):
    spans, _ = export()
    variables = {"project": phoenix.get("/v1/projects/audit").json()["data"]["id"], "filter": condition}
    answer = phoenix.post("/graphql", json={"query": FILTERED, "variables": variables}).json()
    (found,) = [edge["node"] for edge in answer["data"]["node"]["spans"]["edges"]]
    episode = spans[spans[found["context"]["spanId"]]["parent_id"]]["attributes"]
    seen = found["name"], episode["secondguess.task"], episode["secondguess.condition"]
    assert seen == ("invoke_agent team", "t0", "correct")
    assert condition in (HERE.parents[1] / "docs/traces.md").read_text()


def test_live_spans_arrive_with_their_scores_as_evaluator_spans(phoenix, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", str(phoenix.base_url))
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "openinference.project.name=live")
    monkeypatch.setattr("secondguess.traces.collector._LAST_WAIT", 60)
    quiz(teams.script())

    def kinds():
        response = phoenix.get("/v1/projects/live/spans")
        return sorted(span["span_kind"] for span in response.json()["data"]) if response.is_success else []

    eventually(lambda: len(kinds()) >= 5)
    assert kinds() == ["AGENT", "CHAIN", "CHAIN", "EVALUATOR", "LLM"]


def test_the_test_server_opens_no_grpc_port(phoenix):
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", GRPC_PORT))
