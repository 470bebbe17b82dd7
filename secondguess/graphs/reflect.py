"""Learn a lesson from each result."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from langgraph.graph import START, StateGraph

from secondguess.core.actions import FreeText
from secondguess.core.errors import InputError, shorten
from secondguess.core.observation import Observation
from secondguess.graphs.mind import Mind
from secondguess.graphs.strategy import Graph, Thought, add_step
from secondguess.graphs.wrapper import Wrapper

LOOK_BACK = (
    "Do not move yet. Look back at the latest result. In one or two sentences, write the lesson that will"
    " help you most from now on."
)
LESSONS = "Lessons you have drawn so far:\n{lessons}"
LONGEST_LESSON = 1000


@dataclass(frozen=True)
class Reflect(Wrapper):
    """Its base, with a lesson written after each result. The latest `keep` lessons stay in memory."""

    _: KW_ONLY
    keep: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        if type(self.keep) is not int or self.keep < 1:
            raise InputError(f"keep must be a whole number, at least 1, not {self.keep!r}.")

    def build(self) -> Graph:
        graph: Graph = StateGraph(Thought, context_schema=Mind)
        reflect, act = add_step(graph, self._reflect, name="reflect"), add_step(graph, self._act, name="act")
        graph.add_conditional_edges(START, lambda state: reflect if _has_past(state) else act, [reflect, act])
        graph.add_edge(reflect, act)
        return graph

    def calls(self, players: int) -> int | None:
        return self.base_calls(players, plus=1)

    async def _reflect(self, state: Thought, mind: Mind) -> dict[str, Any]:
        lesson = await mind.drafting().ask(_taught(state).noting(LOOK_BACK).text(), FreeText())
        if not lesson.valid:
            return {}
        lessons = [*state["memory"].get("lessons", []), shorten(lesson.value, LONGEST_LESSON)]
        return {"memory": {**state["memory"], "lessons": lessons[-self.keep :]}}

    async def _act(self, state: Thought, mind: Mind) -> dict[str, Any]:
        decision, memory = await self.consult(_taught(state), state["memory"], mind)
        return {"decision": decision, "memory": {"lessons": [], **memory}}


def _has_past(state: Thought) -> bool:
    # Outside an environment there is no history, and only the memory shows that a turn has gone by.
    return bool(state["observation"].public.history) or "lessons" in state["memory"]


def _taught(state: Thought) -> Observation:
    seen, lessons = state["observation"], state["memory"].get("lessons")
    if not lessons:
        return seen
    return seen.noting(LESSONS.format(lessons="\n".join(f"- {lesson}" for lesson in lessons)))
