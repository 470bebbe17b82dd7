import io
import json
import random

import pytest
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from secondguess import InputError, Run, Unfinished
from secondguess.store.sqlite import Store
from secondguess.testing import ScriptedModel
from secondguess.traces import otlp
from tests.support.quiz import quiz
from tests.support.server import Response, Server

NAMES = ["invoke_workflow task", "invoke_agent clerk", "answer", "chat scripted", "evaluate accuracy"]
CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


def play(folder=None, **options):
    return quiz(ScriptedModel(lambda prompt: '{"answer": "red"}'), run=Run(folder), **options)


def stored(folder, content=False):
    with Store(folder, write=False) as store:
        return list(otlp.stored_spans(store, content=content))


def received(collector):
    requests = [ExportTraceServiceRequest.FromString(request.data) for request in collector.requests]
    return [span for r in requests for span in r.resource_spans[0].scope_spans[0].spans]


def test_an_episode_is_one_trace_of_nested_spans(live):
    play()
    spans = {span.name: span for span in live()}
    episode, decision, node, chat, score = ordered = [spans[name] for name in NAMES]
    assert episode.parent is None
    assert [span.parent.span_id for span in ordered[1:]] == [
        span.context.span_id for span in (episode, decision, node, decision)
    ]
    assert len({span.context.trace_id for span in ordered}) == 1
    kinds = [span.attributes["openinference.span.kind"] for span in ordered]
    assert kinds == ["CHAIN", "AGENT", "CHAIN", "LLM", "EVALUATOR"]
    assert (chat.kind, chat.attributes["gen_ai.operation.name"]) == (trace.SpanKind.CLIENT, "chat")
    assert [link.context.span_id for link in score.links] == [decision.context.span_id]
    (event,) = score.events
    assert event.name == "gen_ai.evaluation.result"
    assert event.attributes == {"gen_ai.evaluation.name": "accuracy", "gen_ai.evaluation.score.value": 1}


def test_stored_spans_have_the_ids_that_went_live(live, tmp_path):
    play(tmp_path)
    sent = {(f"{s.context.trace_id:032x}", f"{s.context.span_id:016x}", s.name) for s in live()}
    assert sent == {(s.trace_id, s.span_id, s.name) for s in stored(tmp_path)}


def test_a_reused_call_is_marked_and_adds_no_usage(live, tmp_path):
    play(tmp_path)
    play(tmp_path)
    chats = [span.attributes for span in live() if span.name == "chat scripted"]
    seen = [(chat["secondguess.reused"], chat.get("gen_ai.usage.output_tokens")) for chat in chats]
    assert seen == [(False, 2), (True, None)]


def test_seeding_random_does_not_repeat_ids(live):
    state = random.getstate()
    for _ in range(2):
        random.seed(0)
        play()
    random.setstate(state)
    contexts = [span.context for span in live()]
    assert (len({c.trace_id for c in contexts}), len({c.span_id for c in contexts})) == (2, 10)


def test_live_spans_hold_text_only_on_request(live, monkeypatch):
    play()
    assert "Question 0?" not in str([dict(span.attributes) for span in live()])
    monkeypatch.setenv(CONTENT, "true")
    play()
    assert "Question 0?" in str([dict(span.attributes) for span in live()])


def test_exported_spans_hold_text_only_on_request(tmp_path):
    play(tmp_path)
    assert "Question 0?" not in str(stored(tmp_path))
    chat = stored(tmp_path, content=True)[3].attributes
    assert [message["role"] for message in json.loads(chat["gen_ai.input.messages"])] == ["system", "user"]
    parts = [{"type": "text", "content": '{"answer": "red"}'}]
    reply = {"role": "assistant", "parts": parts, "finish_reason": "stop"}
    assert json.loads(chat["gen_ai.output.messages"]) == [reply]


def test_a_replay_added_later_links_to_the_stored_episode(tmp_path):
    play(tmp_path)
    play(tmp_path, replays=["Be bold."])
    roots = {s.attributes["secondguess.condition"]: s for s in stored(tmp_path) if s.parent_id is None}
    assert roots["Be bold."].links == [roots["none"].id]


def test_otlp_json_has_hex_ids_integer_enums_and_long_numbers_as_text(tmp_path):
    play(tmp_path)
    spans, file = stored(tmp_path), io.StringIO()
    assert otlp.write_json(spans, file) == 5
    (line,) = file.getvalue().splitlines()
    _, decision, node, chat, score = json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"]
    assert (chat["traceId"], chat["spanId"]) == (spans[3].trace_id, spans[3].span_id)
    assert (chat["parentSpanId"], chat["kind"]) == (node["spanId"], 3)
    assert chat["startTimeUnixNano"] == str(spans[3].start)
    assert {"key": "gen_ai.usage.output_tokens", "value": {"intValue": "2"}} in chat["attributes"]
    assert score["links"][0]["spanId"] == decision["spanId"]
    assert score["events"][0]["name"] == "gen_ai.evaluation.result"


@pytest.mark.parametrize("path", ["", "/v1/traces"])
def test_export_sends_the_stored_trace(tmp_path, path):
    play(tmp_path)
    with Server(Response()) as collector:
        assert otlp.send(stored(tmp_path), collector.origin + path) == 5
    assert [request.path for request in collector.requests] == ["/v1/traces"]
    assert [span.span_id.hex() for span in received(collector)] == [span.span_id for span in stored(tmp_path)]


def test_export_says_when_the_spans_did_not_arrive(tmp_path):
    play(tmp_path)
    with Server(Response(400)) as collector, pytest.raises(Unfinished, match="did not take"):
        otlp.send(stored(tmp_path), collector.origin)
    with pytest.raises(InputError, match="http://"):
        otlp.send([], "collector")


@pytest.mark.parametrize(("status", "warnings"), [(200, 0), (400, 1)])
def test_the_endpoint_variable_sends_spans_and_never_fails_a_run(monkeypatch, caplog, status, warnings):
    monkeypatch.setattr("secondguess.traces.collector._LAST_WAIT", 60)
    with Server(Response(status)) as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"{collector.url}/traces")
        assert play().values == ["red"]
    assert sorted(span.name for span in received(collector)) == sorted(NAMES)
    assert len(caplog.records) == warnings
    assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
