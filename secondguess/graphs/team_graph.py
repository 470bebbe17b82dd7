"""An organisation as a LangGraph graph, with one node for each speech."""

import operator
from collections.abc import Awaitable, Callable, Mapping
from functools import lru_cache
from typing import Annotated, Any, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime

from secondguess.core.decision import Decision
from secondguess.graphs.organisations import Organisation, Speech
from secondguess.graphs.strategy import Compiled, Graph, run_graph

Speak = Callable[[Speech, Mapping[str, Decision]], Awaitable[Decision]]
"""Gives a speech, from the speeches that it hears."""


class TeamState(TypedDict):
    said: Annotated[dict[str, Decision], operator.or_]


async def run_team(organisation: Organisation, speak: Speak) -> dict[str, Decision]:
    """Every speech by id, in the organisation's order. Those that do not wait for each other run at once."""
    steps = len(organisation.speeches) + 1
    said = (await run_graph(graph_of(organisation), {"said": {}}, speak, steps))["said"]
    return {speech.id: said[speech.id] for speech in organisation.speeches}


@lru_cache(64)
def graph_of(organisation: Organisation) -> Compiled:
    graph: Graph = StateGraph(TeamState)
    # Members' names may hold characters that LangGraph reserves.
    nodes = {speech.id: f"speech {number}" for number, speech in enumerate(organisation.speeches, 1)}
    for speech in organisation.speeches:
        graph.add_node(nodes[speech.id], _node(speech))
        graph.add_edge([nodes[heard] for heard in speech.hears] or START, nodes[speech.id])
    return graph.compile(name="Team", checkpointer=False)


def _node(speech: Speech) -> Any:
    async def node(state: TeamState, runtime: Runtime[Any]) -> TeamState:
        heard = {each: state["said"][each] for each in speech.hears}
        return {"said": {speech.id: await runtime.context(speech, heard)}}

    return node
