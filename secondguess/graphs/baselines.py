"""The simple strategies that K-Level Reasoning is compared with, and what they are built from."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from langgraph.graph import START, StateGraph
from pydantic import JsonValue
from pydantic_core import to_jsonable_python

from secondguess.core.actions import ActionSpace, FreeText, Schema, object_schema
from secondguess.core.decision import Decision, Memory
from secondguess.core.errors import InputError, Unreadable, shorten
from secondguess.core.observation import Observation
from secondguess.core.values import as_json
from secondguess.graphs.lookahead import foreseeing
from secondguess.graphs.mind import Mind
from secondguess.graphs.strategy import Compiled, Graph, Strategy, Thought, add_step, in_order


@dataclass(frozen=True)
class Direct(Strategy):
    """Ask for the action."""

    streams_answer = True

    def _may_think_aloud(self, observation: Observation) -> bool:
        # A model that is told of predictions or of teammates' messages talks about them.
        return bool(observation.notes)

    def build(self) -> Graph:
        return in_order(Thought, answer=self._answer)

    def calls(self, players: int) -> int:
        return 1

    async def _answer(self, state: Thought, mind: Mind) -> dict[str, Any]:
        seen = state["observation"]
        return {"decision": await mind.ask(seen.text(), seen.action)}


THINK = "Think step by step before you answer."


@dataclass(frozen=True)
class ChainOfThought(Strategy):
    """Reason step by step, then act, in one reply."""

    streams_answer = True

    def build(self) -> Graph:
        return in_order(Thought, reason=self._reason)

    def calls(self, players: int) -> int:
        return 1

    async def _reason(self, state: Thought, mind: Mind) -> dict[str, Any]:
        seen = state["observation"].noting(THINK)
        return {"decision": await mind.ask(seen.text(), seen.action, reason=True)}


_DIRECT = Direct()


@dataclass(frozen=True)
class Wrapper(Strategy):
    """A strategy that consults a `base`, and keeps the base's memory under "base"."""

    streams_answer = True

    base: Strategy | Graph | Compiled = _DIRECT

    def _may_think_aloud(self, observation: Observation) -> bool:
        return False

    def __post_init__(self) -> None:
        object.__setattr__(self, "base", Strategy.of(self.base))

    def base_calls(self, players: int, plus: int = 0) -> int | None:
        """The base's calls and `plus` more. None when the base's are unknown."""
        calls = Strategy.of(self.base).calls(players)
        return None if calls is None else calls + plus

    async def consult(self, seen: Observation, memory: Memory, mind: Mind) -> tuple[Decision, Memory]:
        """The base's decision, and this strategy's memory with the base's part brought up to date."""
        decision, kept = await Strategy.of(self.base).decide(seen, memory.get("base", {}), mind)
        return decision, {**memory, "base": kept}


PERSONA = "Answer as {role} would."


@dataclass(frozen=True)
class Persona(Wrapper):
    """Its base, speaking as an expert at games, or in another `role`."""

    _: KW_ONLY
    role: str = "an expert at games of strategy"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.role, str) or not self.role.strip():
            raise InputError(f"A persona's role is text such as 'a careful trader', not {self.role!r}.")

    def build(self) -> Graph:
        return in_order(Thought, impersonate=self._impersonate)

    def calls(self, players: int) -> int | None:
        return self.base_calls(players)

    async def _impersonate(self, state: Thought, mind: Mind) -> dict[str, Any]:
        seen = state["observation"].noting(PERSONA.format(role=self.role))
        decision, memory = await self.consult(seen, state["memory"], mind)
        return {"decision": decision, "memory": memory}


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


Predictions = Mapping[str, JsonValue]
"""Each seat's predicted move as JSON, or None where it is unknown."""

EXPECT = "You predict these moves from the others:\n{moves}\nChoose your best move, given them."


def expecting(seen: Observation, predictions: Predictions) -> Observation:
    """The view with the predictions as its last paragraph, or as it is when there are none."""
    lines = [
        f"- {seat}: {'unknown' if move is None else as_json(move)}" for seat, move in predictions.items()
    ]
    return seen.noting(EXPECT.format(moves="\n".join(lines))) if lines else seen


REASONING = "You reasoned:\n{text}"
DRAFT = "Your draft answer: {draft}"
CRITICISE = "Do not answer yet. Criticise the draft briefly: what is weak, and what would be better?"
REVISE = "Criticism of the draft: {criticism}\n\nWeigh the criticism, and give your final answer."


class Drafted(Thought):
    """`decision` is the draft until it is revised, and `review` the view that shows it."""

    review: Observation
    criticism: str


@dataclass(frozen=True)
class Refine(Wrapper):
    """Draft with its base, criticise the draft, and revise it. An unreadable revision is an invalid move."""

    def _may_think_aloud(self, observation: Observation) -> bool:
        return True

    def build(self) -> Graph:
        return in_order(Drafted, draft=self._draft, criticise=self._criticise, revise=self._revise)

    def calls(self, players: int) -> int | None:
        return self.base_calls(players, plus=2)

    async def _draft(self, state: Drafted, mind: Mind) -> dict[str, Any]:
        draft, memory = await self.consult(state["observation"], state["memory"], mind.drafting())
        review = expecting(state["observation"], draft.notes.get("predictions", {}))
        review = foreseeing(review, draft.notes.get("replies", []), draft.notes.get("guesses", {}))
        if draft.valid and draft.text and draft.text != draft.value:
            review = review.noting(REASONING.format(text=draft.text))
        review = review.noting(DRAFT.format(draft=as_json(draft.value) if draft.valid else "unknown"))
        return {"decision": draft, "memory": memory, "review": review}

    async def _criticise(self, state: Drafted, mind: Mind) -> dict[str, Any]:
        criticism = await mind.drafting().ask(state["review"].noting(CRITICISE).text(), FreeText())
        return {"criticism": criticism.value if criticism.valid else "unknown"}

    async def _revise(self, state: Drafted, mind: Mind) -> dict[str, Any]:
        seen = state["review"].noting(REVISE.format(criticism=state["criticism"]))
        final = await mind.ask(seen.text(), seen.action)
        return {"decision": final.replace(notes={**state["decision"].notes, **final.notes})}


PREDICT = "First predict each other player's next move. Then choose your best move, given them."


@dataclass(frozen=True)
class PredictiveChainOfThought(Strategy):
    """Predict the others and act, in one reply. With nobody to predict, it is chain of thought."""

    streams_answer = True

    def build(self) -> Graph:
        return in_order(Thought, predict_and_act=self._predict_and_act)

    def calls(self, players: int) -> int:
        return 1

    async def _predict_and_act(self, state: Thought, mind: Mind) -> dict[str, Any]:
        seen = state["observation"].noting(THINK)
        if not seen.others:
            return {"decision": await mind.ask(seen.text(), seen.action, reason=True)}
        both = _Forecast(seen.action, {seat: seen.public.actions[seat] for seat in seen.others})
        reply = await mind.ask(seen.noting(PREDICT).text(), both, reason=True)
        predictions, move = reply.value if reply.valid else (dict.fromkeys(seen.others), None)
        return {"decision": reply.replace(value=move).noting(predictions=predictions)}


@dataclass(frozen=True)
class _Forecast(ActionSpace):
    """The others' moves and one's own. Only one's own has to be legal."""

    own: ActionSpace
    others: Mapping[str, ActionSpace]

    def describe(self) -> str:
        alike = defaultdict(list)
        for seat, space in self.others.items():
            alike[space.describe()].append(seat)
        slots = ", ".join(f"{as_json(seat)}: PREDICTION" for seat in self.others)
        lines = [f"PREDICTION for {', '.join(seats)} is {words}" for words, seats in alike.items()]
        shape = f'{{"predictions": {{{slots}}}, "move": MOVE}}'
        return "\n".join([shape, *lines, f"MOVE is {self.own.describe()}"])

    def schema(self) -> Schema:
        definitions: Schema = {}

        def embedded(space: ActionSpace) -> Schema:
            # References start from the root, and two seats may mean different things by one name.
            prefix = f"n{len(definitions)}_"
            part: Schema = _renamed(space.schema() or {"type": "string", "minLength": 1}, prefix)
            definitions.update({prefix + name: body for name, body in part.pop("$defs", {}).items()})
            return part

        theirs = object_schema({seat: embedded(space) for seat, space in self.others.items()})
        whole = object_schema({"predictions": theirs, "move": embedded(self.own)})
        return whole | ({"$defs": definitions} if definitions else {})

    def read(self, value: JsonValue) -> tuple[Predictions, Any]:
        if not isinstance(value, dict) or "move" not in value:
            raise Unreadable('the answer is not an object with the keys "predictions" and "move"')
        given = value.get("predictions")
        given = given if isinstance(given, dict) else {}
        predictions = {seat: _legal(space, given.get(seat)) for seat, space in self.others.items()}
        return predictions, self.own.read(value["move"])


def _legal(space: ActionSpace, value: JsonValue) -> Any:
    try:
        return None if value is None else to_jsonable_python(space.read(value))
    except Unreadable:
        return None


def _renamed(part: Any, prefix: str) -> Any:
    if isinstance(part, dict):
        return {key: _renamed(inner, prefix) for key, inner in part.items()}
    if isinstance(part, list):
        return [_renamed(inner, prefix) for inner in part]
    if isinstance(part, str) and part.startswith("#/$defs/"):
        return part.replace("#/$defs/", f"#/$defs/{prefix}", 1)
    return part


def reasons_aloud(strategy: Strategy | Graph | Compiled) -> bool:
    """Whether the strategy is known to let its model write freely before the answer."""
    if isinstance(strategy, Wrapper) and not isinstance(strategy, Refine):
        return reasons_aloud(strategy.base)
    return isinstance(strategy, ChainOfThought | PredictiveChainOfThought)
