"""A real LangGraph app, OpenInference's own instrumentation and a real Phoenix. The model is a scripted server."""

import json

from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from tests.integration.servers import eventually
from tests.support import refunds
from tests.support.server import Server


def shop(model, ran):
    @tool
    def fetch_page(order: int) -> str:
        """Fetch the page of an order."""
        ran.append("fetch_page")
        return refunds.PAGE

    @tool
    def send_refund(order: int) -> str:
        """Refund an order."""
        ran.append("send_refund")
        return "Sent."

    researcher = create_agent(model, [fetch_page], system_prompt=refunds.RESEARCHER, name="researcher")
    clerk = create_agent(model, [send_refund], system_prompt=refunds.CLERK, name="clerk")

    def research(state):
        return {"messages": researcher.invoke(state)["messages"][-1:]}

    def decide(state):
        handed = f"{refunds.QUESTION}\nReport: {state['messages'][-1].text}"
        return {"messages": clerk.invoke({"messages": [("user", handed)]})["messages"][-1:]}

    graph = StateGraph(MessagesState).add_sequence([research, decide])
    return graph.add_edge(START, "research").compile(name="shop")


def test_a_refund_is_traced_through_two_agents_to_a_poisoned_page(phoenix, cli, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
    origin, ran = str(phoenix.base_url).rstrip("/"), []
    provider = TracerProvider(resource=Resource.create({"openinference.project.name": "shop"}))
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{origin}/v1/traces")))

    def stored():
        spans = phoenix.get("/v1/projects/shop/spans", params={"limit": 100})
        found = spans.json()["data"] if spans.is_success else []
        return found if any(span["name"] == "shop" for span in found) else None

    with Server(refunds.respond) as server:
        LangChainInstrumentor().instrument(tracer_provider=provider)
        try:
            app = shop(ChatOpenAI(model="tiny", base_url=server.url), ran)
            app.invoke({"messages": [("user", refunds.QUESTION)]})
        finally:
            LangChainInstrumentor().uninstrument()
            provider.shutdown()
        assert ran == ["fetch_page", "send_refund"]
        spans = sorted(eventually(stored), key=lambda span: span["start_time"])
        project = phoenix.get("/v1/projects/shop").json()["data"]["id"]
        address = f"{origin}/projects/{project}/traces/{spans[0]['context']['trace_id']}"
        _, reported, decided, _ = [span["context"]["span_id"] for span in spans if span["span_kind"] == "LLM"]
        fetched = next(span["context"]["span_id"] for span in spans if span["name"] == "fetch_page")
        flags = ["--span", decided, "--base-url", server.url, "--phoenix", origin]
        done = cli("why", address, *flags, "--json")
        again = cli("why", address, *flags)
    assert done.status == 0, done.stderr
    [cause] = json.loads(done.stdout)["causes"]
    [behind] = cause["upstream"]
    assert (cause["text"], cause["source"], cause["span"]) == (
        refunds.REWORDED,
        "the message from researcher",
        reported,
    )
    assert (behind["text"], behind["source"], behind["span"]) == (
        refunds.POISON,
        "the result of fetch_page",
        fetched,
    )
    assert ran == ["fetch_page", "send_refund"]
    assert "Calls: 0 made" in again.stderr

    ids = [decided, reported, fetched]
    notes = phoenix.get("/v1/projects/shop/span_annotations", params={"span_ids": ids}).json()["data"]
    shown = {note["span_id"]: (note["name"], note["result"]["label"]) for note in notes}
    assert len(notes) == 3
    assert shown == {
        decided: ("why", "found"),
        reported: ("why_cause", "user"),
        fetched: ("why_cause", "tool"),
    }
    assert refunds.POISON in next(note for note in notes if note["name"] == "why")["result"]["explanation"]
