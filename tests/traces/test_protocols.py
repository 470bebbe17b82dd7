"""OTLP's two transports, its two signals and its replies, against loopback servers. The gRPC server is grpcio's."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import grpc
import pytest
from opentelemetry import logs
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2, logs_service_pb2_grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor

from secondguess import Run
from secondguess.testing import ScriptedModel
from tests.support.quiz import quiz
from tests.support.server import Response, Server, answer

ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
Reply = trace_service_pb2.ExportTraceServiceResponse
both = pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
either = pytest.mark.parametrize("how", ["live", "export"])


def play(folder=None, text="", tasks=1):
    return quiz(ScriptedModel(lambda prompt: text + '{"answer": "red"}'), tasks, run=Run(folder))


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr("secondguess.traces.collector._LAST_WAIT", 60)
    play(tmp_path / "run")
    return tmp_path / "run"


@pytest.fixture
def collector(monkeypatch):
    @contextmanager
    def start(protocol, reply=None, takes_logs=True):
        got, reply = SimpleNamespace(spans=[], events=[], keys=set()), reply or Reply()

        def traces(request, headers):
            got.keys.add(headers.get("x-key"))
            got.spans += [s for each in request.resource_spans for of in each.scope_spans for s in of.spans]
            return reply

        def events(request, headers):
            got.events += [
                r for each in request.resource_logs for of in each.scope_logs for r in of.log_records
            ]
            return logs_service_pb2.ExportLogsServiceResponse()

        def over_http(request):
            if request.path == "/v1/traces":
                sent = trace_service_pb2.ExportTraceServiceRequest.FromString(request.data)
                return Response(body=traces(sent, request.headers).SerializeToString())
            if request.path == "/v1/logs" and takes_logs:
                events(logs_service_pb2.ExportLogsServiceRequest.FromString(request.data), request.headers)
                return Response()
            return Response(404)

        def service(take):
            return SimpleNamespace(
                Export=lambda request, call: take(request, dict(call.invocation_metadata()))
            )

        monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=hush-0123456789")
        if protocol != "grpc":
            with Server(over_http) as server:
                monkeypatch.setenv(ENDPOINT, server.origin)
                got.url = server.origin
                yield got
            return
        server = grpc.server(ThreadPoolExecutor(2))
        trace_service_pb2_grpc.add_TraceServiceServicer_to_server(service(traces), server)
        if takes_logs:
            logs_service_pb2_grpc.add_LogsServiceServicer_to_server(service(events), server)
        got.url = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        monkeypatch.setenv(ENDPOINT, got.url)
        server.start()
        try:
            yield got
        finally:
            server.stop(None).wait()

    return start


@both
@either
def test_spans_arrive_parents_first_and_a_score_is_a_log_event_too(
    cli, run, collector, caplog, protocol, how
):
    with collector(protocol) as got:
        play() if how == "live" else cli("export", run, "--otlp", got.url)
    names = ["invoke_workflow", "invoke_agent", "answer", "chat", "evaluate"]
    assert [span.name.split()[0] for span in got.spans] == names
    (event,), judged = got.events, got.spans[1]
    assert (event.trace_id, event.span_id) == (judged.trace_id, judged.span_id)
    about = {pair.key: pair.value for pair in event.attributes}
    assert event.event_name == "gen_ai.evaluation.result"
    assert about["gen_ai.evaluation.name"].string_value == "accuracy"
    assert about["gen_ai.evaluation.score.value"].double_value == 1
    assert (got.keys, caplog.messages) == ({"hush-0123456789"}, [])


@both
def test_rejected_spans_are_a_failure_with_the_servers_reason(cli, run, collector, caplog, protocol):
    partial = {"rejected_spans": 2, "error_message": "hush-0123456789 is over its quota"}
    with collector(protocol, Reply(partial_success=partial)):
        outcome = cli("export", run)
        assert play().values == ["red"]
    (warning,), told = caplog.messages, "rejected 2 of the spans ([hidden] is over its quota)"
    assert (outcome.status, told in " ".join(outcome.stderr.split()), told in warning) == (3, True, True)


def test_advice_with_nothing_rejected_is_no_failure(cli, run, collector):
    with collector("http/protobuf", Reply(partial_success={"error_message": "Use gzip."})):
        assert cli("export", run).status == 0


@pytest.mark.parametrize("flag", ["--otlp", "--phoenix"])
@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (Response(body={"partialSuccess": {"rejectedSpans": "3"}}), "rejected 3"),
        (Response(302, headers={"Location": "/login"}), "302"),
    ],
)
def test_a_rejection_in_json_or_a_redirect_is_no_delivery(cli, run, flag, response, cause):
    with Server(response) as server:
        outcome = cli("export", run, flag, server.origin)
    assert (outcome.status, cause in outcome.stderr) == (3, True)


@both
def test_a_collector_that_takes_no_logs_is_no_failure(cli, run, collector, caplog, protocol):
    with collector(protocol, takes_logs=False) as got:
        play()
        outcome = cli("export", run)
    assert (len(got.spans), caplog.messages) == (10, [])
    assert (outcome.status, "takes no logs" in outcome.stderr) == (0, True)


def test_exporter_none_sends_only_to_a_url_that_is_named(cli, run, collector, monkeypatch, caplog):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "none")
    with collector("http/protobuf") as got:
        play()
        refused = cli("export", run)
        assert (got.spans, got.events, caplog.messages) == ([], [], [])
        monkeypatch.setenv("OTEL_LOGS_EXPORTER", "none")
        cli("export", run, "--otlp", got.url)
    assert (refused.status, "OTEL_TRACES_EXPORTER" in refused.stderr) == (2, True)
    assert (len(got.spans), got.events) == (5, [])


def test_long_replies_fit_the_4_mb_that_a_grpc_server_takes(cli, tmp_path, collector, monkeypatch):
    play(tmp_path / "long", "word " * 40_000, tasks=6)
    with collector("grpc") as got:
        monkeypatch.setenv(ENDPOINT, got.url.removeprefix("http://"))
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_INSECURE", "true")
        assert cli("export", tmp_path / "long", "--content").status == 0
    assert (len(got.spans), sum(span.ByteSize() for span in got.spans) > 4 * 2**20) == (30, True)


def test_grpc_without_its_extra_gives_the_install_command(cli, run, collector, monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.exporter.otlp.proto.grpc.trace_exporter", None)
    with collector("grpc"):
        outcome = cli("export", run)
    assert (outcome.status, ".[grpc]" in outcome.stderr) == (2, True)


def test_an_applications_logger_provider_gets_the_event(live, monkeypatch):
    provider, exporter = LoggerProvider(shutdown_on_exit=False), InMemoryLogRecordExporter()
    provider.add_log_record_processor(SimpleLogRecordProcessor(exporter))
    monkeypatch.setattr(logs, "get_logger_provider", lambda: provider)
    play()
    (event,) = exporter.get_finished_logs()
    (judged,) = [span for span in live() if span.name == "invoke_agent clerk"]
    assert event.log_record.span_id == judged.context.span_id


def test_a_chat_span_has_the_settings_the_server_and_the_finish_reason(live):
    with Server(answer("red")) as server:
        quiz(server.model(temperature=0.5, max_tokens=64, settings={"top_p": 1, "stop": "END"}))
    (about,) = [dict(span.attributes) for span in live() if span.name == "chat tiny"]
    asked = {name[15:]: value for name, value in about.items() if name.startswith("gen_ai.request.")}
    assert asked == {
        "model": "tiny",
        "temperature": 0.5,
        "max_tokens": 64,
        "top_p": 1,
        "stop_sequences": ("END",),
    }
    assert f"http://{about['server.address']}:{about['server.port']}" == server.origin
    assert about["gen_ai.response.finish_reasons"] == ("stop",)
