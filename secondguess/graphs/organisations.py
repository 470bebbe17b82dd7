"""Who speaks to whom in a team, and the LangGraph graph that runs it, with one node for each speech."""

import graphlib
import operator
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime

from secondguess.core.decision import Decision
from secondguess.core.errors import InputError, unknown
from secondguess.graphs.strategy import Compiled, Graph, run_graph

ROLES = {
    "pipeline": ("planner", "solver", "reviewer"),
    "hub": ("lead", "worker-1", "worker-2", "worker-3"),
    "debate": ("debater-1", "debater-2", "debater-3", "judge"),
    "vote": ("voter-1", "voter-2", "voter-3"),
}
MOST_ROUNDS = 10

PLAN = "Say how to find the answer, and propose one."
SOLVE = "Work out the answer."
REVIEW = "Check the work that you were sent, and give the team's final answer."
BRIEF = "Brief your workers, and propose an answer."
ARGUE = "Argue for your answer."
REBUT = "Weigh the arguments so far, and argue for the answer that you now hold."
CONCLUDE = "Weigh the messages, and give the team's final answer."


@dataclass(frozen=True)
class Speech:
    """One member speaking once. `hears` holds the ids of the speeches that are sent to it."""

    id: str
    member: str
    duty: str
    hears: tuple[str, ...] = ()


@dataclass(frozen=True)
class Organisation:
    """Speeches in an order in which they can be given. The last is the team's answer, unless it `votes`."""

    speeches: tuple[Speech, ...]
    votes: bool = False


def named(kind: str, members: Sequence[str]) -> Organisation:
    """The members take the places of `ROLES[kind]` in order, with any number of the middle ones."""
    if kind not in ROLES:
        raise unknown("organisation", kind, ROLES)
    if len(members) < (least := 3 if kind == "debate" else 2):
        raise InputError(f"A {kind} team needs at least {least} members, not {len(members)}.")
    first, *middle, last = members
    if kind == "vote":
        return Organisation(tuple(Speech(name, name, SOLVE) for name in members), votes=True)
    if kind == "pipeline":
        duties = [PLAN, *[SOLVE] * len(middle), REVIEW]
        speeches = [Speech(name, name, duties[n], tuple(members[:n][-1:])) for n, name in enumerate(members)]
    elif kind == "hub":
        workers = (*middle, last)
        speeches = [
            Speech(f"{first}#1", first, BRIEF),
            *(Speech(name, name, SOLVE, (f"{first}#1",)) for name in workers),
            Speech(f"{first}#2", first, CONCLUDE, workers),
        ]
    else:
        openings = [Speech(f"{name}#1", name, ARGUE) for name in (first, *middle)]
        replies = [Speech(f"{s.member}#2", s.member, REBUT, tuple(o.id for o in openings)) for s in openings]
        speeches = [*openings, *replies, Speech(last, last, CONCLUDE, tuple(reply.id for reply in replies))]
    return Organisation(tuple(speeches))


def from_edges(edges: Sequence[tuple[str, str]], members: Sequence[str], rounds: int | None) -> Organisation:
    """The last member gives the answer.

    With `rounds`, the members speak in order in every round, and a message to an earlier member, or to
    oneself, arrives in the next.
    """
    senders: dict[str, list[str]] = {name: [] for name in members}
    for edge in edges:
        if isinstance(edge, str) or len(edge) != 2:
            raise InputError(f"An edge is a pair of names, (sender, receiver), not {edge!r}.")
        for name in edge:
            if name not in senders:
                raise unknown("member", name, members)
        senders[edge[1]] = list(dict.fromkeys([*senders[edge[1]], edge[0]]))
    speeches = _once(senders) if rounds is None else _in_rounds(senders, rounds)
    needed = {speeches[-1].id if rounds else members[-1]}
    for speech in reversed(speeches):
        needed |= set(speech.hears if speech.id in needed else ())
    *earlier, final = (speech for speech in speeches if speech.id in needed)
    if idle := [name for name in members if all(speech.member != name for speech in [*earlier, final])]:
        raise InputError(
            f"No message from {idle[0]} can reach {members[-1]}, who as the last member answers."
        )
    return Organisation((*earlier, Speech(final.id, final.member, CONCLUDE, final.hears)))


def _once(senders: dict[str, list[str]]) -> list[Speech]:
    try:
        order = list(graphlib.TopologicalSorter(senders).static_order())
    except graphlib.CycleError as error:
        cycle = " → ".join(error.args[1])
        raise InputError(f"The edges form a cycle, {cycle}. Bound it with rounds=N.") from None
    return [Speech(name, name, SOLVE, tuple(senders[name])) for name in order]


def _in_rounds(senders: dict[str, list[str]], rounds: int) -> list[Speech]:
    if not (isinstance(rounds, int) and 1 <= rounds <= MOST_ROUNDS):
        raise InputError(f"rounds must be a whole number from 1 to {MOST_ROUNDS}, not {rounds!r}.")
    latest: dict[str, str] = {}
    speeches = []
    for number in range(1, rounds + 1):
        for name, heard in senders.items():
            hears = tuple(latest[sender] for sender in heard if sender in latest)
            latest[name] = f"{name}#{number}"
            speeches.append(Speech(latest[name], name, SOLVE, hears))
    return speeches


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
