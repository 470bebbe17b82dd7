import threading

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from secondguess import Run
from secondguess.store.sqlite import Store
from secondguess.testing import ScriptedModel
from tests.support.quiz import quiz
from tests.support.server import DROP, Response, Server, answer, error

ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"


def play(folder=None):
    return quiz(ScriptedModel(lambda prompt: '{"answer": "red"}'), run=Run(folder))


@pytest.fixture
def run(tmp_path):
    play(tmp_path / "run")
    return tmp_path / "run"


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr("secondguess.traces.collector._LAST_WAIT", 60)


@pytest.mark.parametrize("how", ["live", "export"])
@pytest.mark.parametrize(("exact", "path"), [(False, "/base/v1/traces"), (True, "/exact")])
def test_the_standard_variables_give_endpoint_headers_and_service(cli, run, monkeypatch, how, exact, path):
    with Server(Response()) as collector:
        monkeypatch.setenv(ENDPOINT, f"{collector.origin}/base/")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"{collector.origin}/exact" if exact else "")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Basic%20abc")
        monkeypatch.setenv("OTEL_SERVICE_NAME", "shop")
        play() if how == "live" else cli("export", run)
    request = collector.requests[0]
    assert (request.path, request.headers["authorization"]) == (path, "Basic abc")
    service = ExportTraceServiceRequest.FromString(request.data).resource_spans[0].resource
    assert {pair.key: pair.value.string_value for pair in service.attributes}["service.name"] == "shop"


@pytest.mark.parametrize(
    ("name", "value", "warnings"),
    [
        ("OTEL_SDK_DISABLED", "TRUE", 0),
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/json", 1),
    ],
)
def test_a_setting_that_rules_out_sending_is_named(cli, run, monkeypatch, caplog, name, value, warnings):
    with Server(Response()) as collector:
        monkeypatch.setenv(ENDPOINT, collector.origin)
        monkeypatch.setenv(name, value)
        assert play().values == play().values == ["red"]
        outcome = cli("export", run, "--otlp", collector.origin)
    assert [name in message for message in caplog.messages] == [True] * warnings
    assert (outcome.status, name in outcome.stderr, collector.requests) == (2, True, [])


@pytest.mark.parametrize("fault", ["down", "hanging"])
def test_runs_finish_and_warn_once_while_the_collector_fails(monkeypatch, caplog, fault):
    monkeypatch.setattr("secondguess.traces.collector._LAST_WAIT", 0.05)
    released = threading.Event()
    with Server(DROP if fault == "down" else lambda _: released.wait() and Response()) as collector:
        monkeypatch.setenv(ENDPOINT, collector.origin)
        try:
            assert [play().values for _ in range(3)] == [["red"]] * 3
            (warning,) = caplog.messages
        finally:
            released.set()
            for thread in threading.enumerate():
                if "give_up" in thread.name:
                    thread.join()
    assert "127.0.0.1 did not take every span" in warning


def test_phoenix_gets_scores_once_it_has_their_spans_and_only_its_own_key(cli, run, monkeypatch):
    monkeypatch.setenv("PHOENIX_API_KEY", "for-phoenix")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=for-another")
    with Server(Response(503), Response(), Response(404), Response()) as phoenix:
        outcome = cli("export", run, "--phoenix", phoenix.origin)
    assert (outcome.status, "Sent 4 spans" in outcome.stderr) == (0, True)
    assert [r.path for r in phoenix.requests] == ["/v1/traces"] * 2 + ["/v1/span_annotations?sync=true"] * 2
    keys = {(r.headers["Authorization"], r.headers["x-key"]) for r in phoenix.requests}
    assert keys == {("Bearer for-phoenix", None)}
    (note,) = phoenix.requests[-1].body["data"]
    assert (note["name"], note["result"]["score"], note["annotator_kind"]) == ("accuracy", 1, "CODE")


@pytest.mark.parametrize(
    ("script", "status", "cause"),
    [
        ([Response(401)], 2, "PHOENIX_API_KEY"),
        ([DROP], 3, "Is it running?"),
        ([Response(405)], 3, "status 405"),
        ([Response(), Response(404)], 3, "scores are missing"),
    ],
)
def test_a_failed_export_to_phoenix_names_its_cause(cli, run, monkeypatch, script, status, cause):
    monkeypatch.setattr("secondguess.traces.backend._PATIENCE", 0)
    with Server(*script) as phoenix:
        outcome = cli("export", run, "--phoenix", phoenix.origin)
    assert (outcome.status, cause in outcome.stderr) == (status, True)


def test_no_key_reaches_the_store_a_span_or_an_export(cli, tmp_path, monkeypatch):
    secret, folder = "sk-hush-0123456789abcdef", tmp_path / "run"
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", f"x-key={secret}")
    for name in ("MODEL_KEY", "PHOENIX_API_KEY"):
        monkeypatch.setenv(name, secret)
    echo = error(429, f"Slow down, {secret}.", retry_after=0)
    with Server(echo, answer("red")) as provider, Server(Response()) as collector:
        monkeypatch.setenv(ENDPOINT, collector.origin)
        quiz(provider.model(key_variable="MODEL_KEY"), run=Run(folder))
        settings = {"api_key": secret, "default_headers": {"x-api-key": secret}}
        quiz(provider.model(settings=settings), 2, run=Run(folder))
        places = ["--otlp", collector.origin, "--phoenix", collector.origin, "--otlp-json", "spans.jsonl"]
        outcome = cli("export", folder, "--content", *places)
    assert outcome.status == 0
    assert all(secret in request.headers["Authorization"] for request in provider.requests)
    with Store(folder, write=False) as store:
        unpacked = f"{store.result()} {list(store.episodes())} {outcome}".encode()
    files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    everything = b"".join([unpacked, *files, *(request.data for request in collector.requests)])
    assert b"Question 1?" in everything
    assert secret.encode() not in everything


@pytest.mark.parametrize(
    ("variables", "sent"),
    [({"TOKEN": "for-mlflow"}, "Bearer for-mlflow"), ({"USERNAME": "a", "PASSWORD": "b"}, "Basic YTpi")],
)
def test_mlflow_gets_its_experiment_and_only_its_own_credentials(cli, run, monkeypatch, variables, sent):
    for name, value in variables.items():
        monkeypatch.setenv(f"MLFLOW_TRACKING_{name}", value)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", "7")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=for-another")
    with Server(Response(403)) as mlflow:
        outcome = cli("export", run, "--mlflow", mlflow.origin)
    headers = mlflow.requests[0].headers
    assert (headers["Authorization"], headers["x-mlflow-experiment-id"], headers["x-key"]) == (
        sent,
        "7",
        None,
    )
    assert (outcome.status, "MLFLOW_TRACKING_TOKEN" in outcome.stderr) == (2, True)
