"""Agents as nodes of a user's own graph."""

import asyncio
from typing import TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from secondguess import Agent, InputError, Observation, Run, Unreadable
from secondguess.core.actions import Number
from secondguess.graphs import ChainOfThought, KLevel, Thought, in_order
from secondguess.testing import ScriptedModel

OPENING = {"messages": [("user", "Name a number.")]}
THREAD = {"configurable": {"thread_id": "1"}}


def parallel(state=MessagesState, checkpointer=None, **nodes):
    graph = StateGraph(state)
    for name, node in nodes.items():
        graph.add_node(name, node)
        graph.add_edge(START, name)
    return graph.compile(checkpointer=checkpointer)


@pytest.fixture(params=["invoke", "ainvoke"])
def invoke(request):
    if request.param == "invoke":
        return lambda graph, *given, **options: graph.invoke(*given, **options)
    return lambda graph, *given, **options: asyncio.run(graph.ainvoke(*given, **options))


@pytest.mark.parametrize("durability", [None, "async", "sync"])
def test_two_k_level_agents_run_in_parallel_and_share_a_run(invoke, durability, tmp_path):
    both = asyncio.Barrier(2)

    async def script(prompt):
        await asyncio.wait_for(both.wait(), 20)
        return 11 if "Be ann." in prompt else 22 if "Be bob." in prompt else 50

    model, run = ScriptedModel(script), Run(tmp_path)
    nodes = {
        name: Agent(name, model, strategy=KLevel(k=2), instructions=f"Be {name}.").as_node(
            action=Number(0, 100), others=[other], run=run, seed=0
        )
        for name, other in [("ann", "bob"), ("bob", "ann")]
    }
    for _ in range(2):
        graph = parallel(checkpointer=InMemorySaver() if durability else None, **nodes)
        said = invoke(graph, OPENING, THREAD, durability=durability)["messages"][1:]
        assert [(m.type, m.name, m.content) for m in said] == [("ai", "ann", "11"), ("ai", "bob", "22")]
        assert len(model.prompts) == 4


def test_by_default_the_speakers_are_imagined_and_the_answer_is_prose(invoke):
    model = ScriptedModel(["It likes odd ones.", ["Seven."], '{"answer": "No."}', '{"answer": "Eight."}'])
    graph = parallel(ann=Agent("ann", model, strategy=KLevel(k=2)).as_node())
    assert invoke(graph, {"messages": [("user", "Pick.\nann: Nine.")]})["messages"][-1].content == "Eight."
    assert 'user: Pick.\n  ann: Nine.\n\nSuppose that ann then plays "Seven."' in model.prompts[2]


def test_reasoning_reaches_neither_the_state_nor_the_stream():
    model = ScriptedModel(['My limit is 240. {"answer": 200}'])
    node = Agent("ann", model, strategy=ChainOfThought()).as_node(action=Number())
    streamed = parallel(ann=node).stream(OPENING, stream_mode="messages")
    assert [message.content for message, _ in streamed] == ["200"]


def test_an_invalid_decision_is_never_an_answer(invoke):
    ann = Agent("ann", ScriptedModel(lambda _: "Many."))
    with pytest.raises(Unreadable, match="ann gave no legal answer"):
        invoke(parallel(ann=ann.as_node(action=Number(), update=lambda _: {})), OPENING)
    node = ann.as_node(action=Number(), on_invalid=lambda _: {"messages": [("system", "Ann passes.")]})
    assert invoke(parallel(ann=node), OPENING)["messages"][-1].content == "Ann passes."


class Sale(TypedDict):
    item: str
    bid: int
    mind: dict


def test_adapters_fit_another_state_and_keep_the_memory(invoke):
    async def count(state, mind):
        seen = state["observation"]
        memory = {"turns": state["memory"].get("turns", 0) + 1}
        return {"decision": await mind.ask(seen.text(), seen.action), "memory": memory}

    ann = Agent(
        "ann", ScriptedModel(lambda prompt: 5 * ("A lamp" in prompt)), strategy=in_order(Thought, count)
    )
    node = ann.as_node(
        observe=lambda state: Observation.of(state["item"], action=Number()),
        update=lambda decision: {"bid": decision.value},
        memory="mind",
    )
    graph = parallel(Sale, InMemorySaver(), ann=node)
    invoke(graph, {"item": "A vase"}, THREAD)
    assert invoke(graph, {"item": "A lamp"}, THREAD) == {"item": "A lamp", "bid": 5, "mind": {"turns": 2}}
    with pytest.raises(InputError, match="observe="):
        invoke(parallel(Sale, ann=ann.as_node()), {"item": "A vase"})


def test_spans_nest_under_the_applications_span(invoke, monkeypatch):
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    model = ScriptedModel(lambda _: "Hello.")
    graph = parallel(**{name: Agent(name, model).as_node() for name in ("ann", "bob")})
    with provider.get_tracer("app").start_as_current_span("request") as request:
        invoke(graph, OPENING)
    below = {s.name for s in exporter.get_finished_spans() if s.parent == request.get_span_context()}
    assert below == {"invoke_agent ann", "invoke_agent bob"}
