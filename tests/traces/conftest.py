import os

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in [
        name for name in os.environ if name.startswith(("OTEL_", "PHOENIX_", "MLFLOW_", "LANGFUSE_"))
    ]:
        monkeypatch.delenv(name)
    monkeypatch.setattr("secondguess.traces.collector._failing", set())


@pytest.fixture
def live(monkeypatch):
    """The spans that an application's own provider gets."""
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return exporter.get_finished_spans
