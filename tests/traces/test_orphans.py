"""No span is sent without its parent, and an app's sub-agents are under the span that started them."""

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ParentBased

from secondguess import App, Run, audit, score
from secondguess.core.errors import Unfinished
from secondguess.store.sqlite import Store
from secondguess.testing import ScriptedModel
from secondguess.traces.collector import ParentsFirst
from secondguess.traces.otlp import stored_spans
from tests.support import apps, teams
from tests.support.quiz import quiz
from tests.support.server import Response, Server

RED = '{"answer": "red"}'


def stored(folder):
    with Store(folder, write=False) as store:
        return list(stored_spans(store))


def lines(spans):
    """Each span's ancestors and itself, by name. It fails on a span that comes before its parent, or has none."""
    found = {}
    for id, parent, name in spans:
        found[id] = (*(found[parent] if parent else ()), name)
    return list(found.values())


def stored_lines(folder):
    return lines((span.span_id, span.parent_id, span.name) for span in stored(folder))


def run_audit(folder, **limits):
    team = teams.team("pipeline", teams.script())
    options = {"conditions": ["correct"], "repeats": 1, "run": Run(folder, **limits)}
    return audit(team, teams.tasks(2), skill=teams.SKILL, **options)


@pytest.mark.parametrize("calls", [2, 7, 15])
def test_a_stopped_run_and_its_resumption_send_no_orphan(tmp_path, monkeypatch, calls):
    monkeypatch.setattr("secondguess.traces.collector._LAST_WAIT", 60)
    for limit in (calls, None):
        with Server(Response()) as collector:
            monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.origin)
            if limit:
                with pytest.raises(Unfinished):
                    run_audit(tmp_path, max_calls=limit)
            else:
                run_audit(tmp_path)
        sent = [
            ExportTraceServiceRequest.FromString(r.data) for r in collector.requests if "traces" in r.path
        ]
        spans = [span for each in sent for span in each.resource_spans[0].scope_spans[0].spans]
        live = lines((span.span_id, span.parent_span_id, span.name) for span in spans)
        assert {line[0].split()[0] for line in live + stored_lines(tmp_path)} == {"invoke_workflow"}
    assert sorted(live) == sorted(stored_lines(tmp_path))


def test_the_controls_calls_are_exported_with_the_ids_and_usage_of_their_first_run(tmp_path):
    report, first = run_audit(tmp_path), stored(tmp_path)
    assert (
        stored_lines(tmp_path).count(("invoke_workflow control", "chat scripted")) == len(report.control) > 0
    )
    assert sum(span.attributes.get("secondguess.reused") is False for span in first) == report.calls.made
    assert (run_audit(tmp_path).calls.made, stored(tmp_path)) == (0, first)


def test_a_span_waits_for_its_parent_and_is_dropped_if_that_never_ends():
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(ParentsFirst(SimpleSpanProcessor(exporter)))
    tracer = provider.get_tracer("test")

    def start(name, parent):
        return tracer.start_span(name, trace.set_span_in_context(parent))

    root = tracer.start_span("root")
    done, slow, stuck = (start(name, root) for name in ("done", "slow", "stuck"))
    for span in (start("in slow", slow), start("in stuck", stuck), done):
        span.end()
    start("after done", done).end()
    assert exporter.get_finished_spans() == ()
    root.end()
    slow.end()
    provider.shutdown()
    assert [span.name for span in exporter.get_finished_spans()] == [
        "root",
        "done",
        "after done",
        "slow",
        "in slow",
    ]


def test_an_export_links_to_the_applications_span_that_it_cannot_send(live, tmp_path):
    with trace.get_tracer_provider().get_tracer("application").start_as_current_span("request") as request:
        quiz(teams.script(), run=Run(tmp_path))
    root = stored(tmp_path)[0]
    assert (root.parent_id, [int(link.span_id, 16) for link in root.links]) == (
        None,
        [request.context.span_id],
    )
    assert len(stored_lines(tmp_path)) == 5


def test_a_score_is_not_sent_live_where_its_span_was_not(tmp_path, monkeypatch):
    provider = TracerProvider(ParentBased(ALWAYS_OFF), shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    run_audit(tmp_path)
    score(tmp_path, lambda episode: {"mine": 1})
    assert exporter.get_finished_spans() == ()
    assert "evaluate mine" in {span.name for span in stored(tmp_path)}


@tool
def look() -> str:
    """Looks on the shelf."""
    return "On the shelf."


def finder(model, name="finder"):
    return create_agent(model, [look], system_prompt="You find things.", name=name)


def as_tool(model, skills):
    @tool
    def delegate() -> str:
        """Asks the finder."""
        return finder(model).invoke({"messages": [("user", "Find it.")]})["messages"][-1].text

    return create_agent(model, [delegate], name="boss")


def as_node(model, skills):
    return StateGraph(MessagesState).add_node("finder", finder(model, None)).add_edge(START, "finder")


def as_deep(model, skills):
    helper = {"name": "finder", "description": "Finds.", "system_prompt": "You find things.", "tools": [look]}
    return create_deep_agent(model, subagents=[helper])


@pytest.mark.parametrize(
    ("build", "through", "args"),
    [
        (as_tool, "delegate", {}),
        (as_node, None, {}),
        (as_deep, "task", {"description": "Go.", "subagent_type": "finder"}),
    ],
)
def test_an_apps_sub_agent_nests_with_its_calls(live, tmp_path, build, through, args):
    def reply(prompt):
        if "You find things." in prompt:
            return RED if "On the shelf." in prompt else apps.calling("look")
        return RED if RED in prompt else apps.calling(through, **args)

    app = App("clerk", build, ScriptedModel(reply), allow=["delegate", "task", "look"])
    assert apps.decide(app, tmp_path).values == ["red"]
    above = ("invoke_agent clerk", *([f"execute_tool {through}"] if through else []), "invoke_agent finder")
    inside = [line[1:] for line in stored_lines(tmp_path) if "invoke_agent finder" in line[:-1]]
    assert inside == [(*above, name) for name in ("chat scripted", "execute_tool look", "chat scripted")]
    spans = {span.span_id: span for span in stored(tmp_path)}
    for span in spans.values():
        around = spans.get(span.parent_id, span)
        assert around.start <= span.start <= span.end <= around.end
    sent = {f"{s.context.span_id:016x}": s.parent and f"{s.parent.span_id:016x}" for s in live()}
    assert sent == {id: span.parent_id for id, span in spans.items()}
