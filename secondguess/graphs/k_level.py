"""K-level reasoning: predict each opponent one level down, then respond."""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated, Any, Literal, TypedDict

from langchain_core.language_models import BaseChatModel
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Send
from pydantic import JsonValue
from pydantic_core import to_jsonable_python

from secondguess.core.actions import ActionSpace, Number
from secondguess.core.decision import Memory
from secondguess.core.errors import InputError, Unreadable
from secondguess.core.observation import Observation, Private
from secondguess.core.protocols import TurnTaking
from secondguess.core.sync import together
from secondguess.graphs import lookahead
from secondguess.graphs.baselines import Wrapper, expecting
from secondguess.graphs.lookahead import Reply, foreseeing
from secondguess.graphs.mind import Mind
from secondguess.graphs.mindzero.tracker import Tracker
from secondguess.graphs.strategy import Compiled, Graph, Strategy, Thought, add_step
from secondguess.models.model import Model

MOST_K = 8
MOST_CANDIDATES = 10
_MAX_K = 4


class Ladder(Thought):
    """`imagined` holds the move of each (level, seat) so far, and `level` is the one being imagined.

    `privates` holds what a belief tracker takes each opponent to know. In a turn-taking game, `guesses` holds what
    each one's moves suggest, and `foreseen` has for each level the legal candidate moves with their replies.
    """

    level: int
    privates: dict[str, Private]
    imagined: Annotated[dict[tuple[int, str], JsonValue], operator.or_]
    guesses: dict[str, str]
    foreseen: dict[int, list[tuple[Any, Reply]]]


class Rung(TypedDict):
    """One player to imagine at one level."""

    level: int
    view: Observation


@dataclass(frozen=True)
class KLevel(Wrapper):
    """Predict each opponent at level k - 1, then respond. Level 1 is the base, and k is at most 8.

    Imagined players know only what is public. They use the strategy `opponents` and the `opponent_model`,
    by default the base and the agent's model. With `k="auto"`, each opponent is predicted at its likeliest
    level below `max_k`. With `opponents=MindZero()`, its belief fills in what each opponent privately knows.
    Where players take turns, what is predicted is the reply to each of up to `candidates` moves.
    """

    _: KW_ONLY
    k: int | Literal["auto"] = 2
    opponents: Strategy | Graph | Compiled | None = None
    opponent_model: Model | str | BaseChatModel | None = None
    max_k: int = _MAX_K
    candidates: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.k != "auto" and not (type(self.k) is int and 1 <= self.k <= MOST_K):
            raise InputError(f"k must be a whole number from 1 to {MOST_K}, or auto, not {self.k!r}.")
        if not (type(self.max_k) is int and 2 <= self.max_k <= MOST_K):
            raise InputError(f"max_k must be a whole number from 2 to {MOST_K}, not {self.max_k!r}.")
        if self.k != "auto" and self.max_k != _MAX_K:
            raise InputError(f"max_k bounds k=auto, and has no effect on k={self.k}.")
        if not (type(self.candidates) is int and 1 <= self.candidates <= MOST_CANDIDATES):
            raise InputError(
                f"candidates must be a whole number from 1 to {MOST_CANDIDATES}, not {self.candidates!r}."
            )
        if self.opponents is not None:
            object.__setattr__(self, "opponents", Strategy.of(self.opponents))
        if self.opponent_model is not None:
            object.__setattr__(self, "opponent_model", Model.of(self.opponent_model))

    def build(self) -> Graph:
        graph: Graph = StateGraph(Ladder, context_schema=Mind)
        graph.add_node("next_level", self._next_level)
        graph.add_node("imagine", self._imagine, input_schema=Rung)
        respond = add_step(graph, self._respond, name="respond")
        infer = add_step(graph, self._infer, name="infer")
        graph.add_edge(infer, add_step(graph, self._look_ahead, name="look_ahead"))
        graph.add_edge("look_ahead", add_step(graph, self._choose, name="choose"))
        first = START
        if isinstance(self.opponents, Tracker):
            graph.add_edge(START, first := add_step(graph, self._track, name="track"))
        graph.add_conditional_edges(
            first, lambda state: infer if self._takes_turns(state) else "next_level", [infer, "next_level"]
        )
        graph.add_conditional_edges("next_level", self._fan_out, ["imagine", respond])
        graph.add_edge("imagine", "next_level")
        return graph

    def calls(self, players: int) -> int | None:
        if isinstance(players, TurnTaking) and players > 1 and self._deepest:
            return self._calls_in_turns(players)
        seats = [str(seat) for seat in range(players)]
        imagined = sum(map(len, self._needed(seats, seats[1:]).values()))
        each = self._theirs.calls(players) if imagined else 0
        tracking = self.opponents.tracking_calls(players) if isinstance(self.opponents, Tracker) else 0
        return None if each is None else self.base_calls(players, plus=imagined * each + tracking)

    def _calls_in_turns(self, players: int) -> int | None:
        if (each := self._theirs.calls(players)) is None:
            return None
        reply = {1: each}
        for level in range(2, self._deepest + 1):
            reply[level] = 1 + self.candidates * reply[level - 1] + each
        tracker = self.opponents if isinstance(self.opponents, Tracker) else None
        guessing = tracker.tracking_calls(players) if tracker else players - 1
        replies = self.candidates * sum(reply[level] for level in self._levels)
        return self.base_calls(players, plus=guessing + 1 + replies)

    @property
    def _levels(self) -> range:
        """Those at which the replies to this player's own candidates are predicted."""
        return range(1 if self.k == "auto" else self._deepest, self._deepest + 1)

    @property
    def _deepest(self) -> int:
        """The highest level at which anyone is imagined."""
        return (self.max_k if self.k == "auto" else self.k) - 1

    @property
    def _theirs(self) -> Strategy:
        if isinstance(self.opponents, Tracker):
            return Strategy.of(self.opponents.base)
        return Strategy.of(self.base if self.opponents is None else self.opponents)

    @property
    def _their_model(self) -> Model | None:
        return None if self.opponent_model is None else Model.of(self.opponent_model)

    def _needed(self, seats: Sequence[str], others: Sequence[str]) -> dict[int, list[str]]:
        """Who is imagined at each level: all whom someone a level up must predict."""
        needed, wanted = {}, list(others)
        for level in range(self._deepest, 0, -1):
            needed[level] = wanted
            scored = others if self.k == "auto" else ()
            wanted = [seat for seat in seats if seat in scored or any(seat != above for above in wanted)]
        return needed

    def _view(self, state: Ladder, seat: str) -> Observation:
        """What an imagined player is taken to know."""
        return state["observation"].imagine(seat, state.get("privates", {}).get(seat))

    async def _track(self, state: Ladder, mind: Mind) -> dict[str, Any]:
        assert isinstance(self.opponents, Tracker)
        if self._deepest < 1:
            return {}
        seen, memory = state["observation"], state["memory"]
        theirs = replace(mind, model=self._their_model or mind.model)
        privates, tracked = await self.opponents.track(seen, memory.get("tracker", {}), theirs)
        return {"privates": privates, "memory": {**memory, "tracker": tracked}}

    async def _next_level(self, state: Ladder) -> dict[str, Any]:
        return {"level": state.get("level", 0) + 1}

    async def _fan_out(self, state: Ladder) -> list[Send] | str:
        seen, level = state["observation"], state["level"]
        rungs = []
        for seat in self._needed(list(seen.public.actions), seen.others).get(level, []):
            view = self._view(state, seat)
            below = {other: state["imagined"][level - 1, other] for other in view.others if level > 1}
            rungs.append(Send("imagine", Rung(level=level, view=expecting(view, below))))
        return rungs or "respond"

    async def _imagine(self, state: Rung, runtime: Runtime[Mind]) -> dict[str, Any]:
        level, seat = state["level"], state["view"].player
        theirs = runtime.context.at("level", level).imagine(seat, self._their_model)
        with theirs.step("imagine", level=level, imagined=seat) as mind:
            decision, _ = await self._theirs.decide(state["view"], {}, mind)
        return {"imagined": {(level, seat): to_jsonable_python(decision.value) if decision.valid else None}}

    async def _respond(self, state: Ladder, mind: Mind) -> dict[str, Any]:
        seen, memory = state["observation"], state["memory"]
        levels: dict[str, dict[str, JsonValue]] = {}
        for (level, seat), move in state["imagined"].items():
            levels.setdefault(str(level), {})[seat] = move
        depths = dict.fromkeys(seen.others if levels else (), self._deepest)
        if levels and self.k == "auto":
            posterior = posteriors(seen, memory, self._deepest)
            depths = {seat: likeliest(belief) for seat, belief in posterior.items()}
            memory = {**memory, "posterior": posterior, "levels": levels, "turn": len(seen.public.moves)}
        predictions = {seat: state["imagined"][level, seat] for seat, level in depths.items()}
        mind.note(level=1 + max(depths.values(), default=0))
        decision, memory = await self.consult(expecting(seen, predictions), memory, mind)
        if predictions:
            decision = decision.noting(predictions=predictions, levels=levels, depths=depths)
        return {"decision": decision, "memory": memory}

    # In a turn-taking game the others have no move to make now, so their replies are predicted.

    def _takes_turns(self, state: Ladder) -> bool:
        return bool(state["observation"].turn_taking and state["observation"].others and self._deepest)

    async def _infer(self, state: Ladder, mind: Mind) -> dict[str, Any]:
        seen = state["observation"]
        if "privates" in state:
            return {"guesses": {}}
        turns = () if seen.public.facts.get("perfect_information") else seen.public.moves
        moved = [other for other in seen.others if any(other in turn for turn in turns)]
        found = await together(*(lookahead.infer(seen, o, mind.imagine(o, self._their_model)) for o in moved))
        guesses = {other: guess for other, guess in zip(moved, found, strict=True) if guess}
        privates = {other: Private(lookahead.GUESSED.format(guess=guess)) for other, guess in guesses.items()}
        return {"guesses": guesses, "privates": privates}

    async def _look_ahead(self, state: Ladder, mind: Mind) -> dict[str, Any]:
        seen = state["observation"]
        moves = await lookahead.candidates(seen, self.candidates, mind)
        found = await together(
            *(self._replies(seen, moves, n, state["privates"], mind) for n in self._levels)
        )
        return {"foreseen": dict(zip(self._levels, found, strict=True))}

    async def _replies(
        self, seen: Observation, moves: Sequence[Any], level: int, privates: Mapping[str, Private], mind: Mind
    ) -> list[tuple[Any, Reply]]:
        """For each move that another player would answer, that player's answer at `level`."""

        async def reply(number: int, move: Any, view: Observation) -> tuple[Any, Reply]:
            view, seat = replace(view, private=privates.get(view.player, Private())), view.player
            imagined = mind.at("level", level, "candidate", number).imagine(seat, self._their_model)
            with imagined.step("imagine", level=level, imagined=seat) as theirs:
                if level > 1 and view.turn_taking:
                    own = await lookahead.candidates(view, self.candidates, theirs)
                    below = await self._replies(view, own, level - 1, privates, theirs)
                    view = foreseeing(view, [each for _, each in below], {})
                decision, _ = await self._theirs.decide(view, {}, theirs)
            said = to_jsonable_python(decision.value) if decision.valid else None
            return move, Reply(move=to_jsonable_python(move), seat=seat, reply=said)

        views = [(number, move, seen.after(move)) for number, move in enumerate(moves)]
        return await together(*(reply(number, move, view) for number, move, view in views if view))

    async def _choose(self, state: Ladder, mind: Mind) -> dict[str, Any]:
        seen, memory, foreseen = state["observation"], state["memory"], state["foreseen"]
        depths = dict.fromkeys(seen.others, self._deepest)
        if self.k == "auto":
            memory = {**memory, "posterior": posteriors(seen, memory, self._deepest)}
            depths = {seat: likeliest(belief) for seat, belief in memory["posterior"].items()}
        replies = [
            each for level in foreseen for _, each in foreseen[level] if depths.get(each["seat"]) == level
        ]
        mind.note(level=1 + max(depths.values()))
        decision, memory = await self.consult(foreseeing(seen, replies, state["guesses"]), memory, mind)
        if self.k == "auto":
            # Only the replies to the move that was made can be checked at the next turn.
            levels = {
                str(level): {each["seat"]: each["reply"]}
                for level in foreseen
                for move, each in foreseen[level]
                if decision.valid and seen.action.same(move, decision.value)
            }
            memory = {**memory, "levels": levels, "turn": len(seen.public.moves)}
        noted = decision.noting(replies=replies, guesses=state["guesses"], depths=depths)
        return {"decision": noted, "memory": memory}


# A posterior over each opponent's level, from how near each level's prediction came to its real move.

SCALE = 0.05
"""A miss by this share of the action space makes a level e times less likely."""

DRIFT = 0.02
"""The chance in each turn that an opponent picks its level afresh. It keeps every level within reach."""


def posteriors(seen: Observation, memory: Memory, deepest: int) -> dict[str, list[float]]:
    """For each opponent, the probabilities of levels 1 to `deepest`, given its latest move."""
    since = seen.public.moves[memory.get("turn", 0) :]
    beliefs = {}
    for seat in seen.others:
        belief = memory.get("posterior", {}).get(seat, [])
        if len(belief) != deepest:
            belief = [1 / deepest] * deepest
        move = to_jsonable_python(next((turn[seat] for turn in since if seat in turn), None))
        predicted = [memory.get("levels", {}).get(str(level + 1), {}).get(seat) for level in range(deepest)]
        likelihoods = {
            index: math.exp(-_miss(seen.public.actions[seat], guess, move) / SCALE)
            for index, guess in enumerate(predicted)
            if guess is not None and move is not None
        }
        beliefs[seat] = _updated(belief, likelihoods) if likelihoods else belief
    return beliefs


def likeliest(belief: Sequence[float]) -> int:
    """The most probable level, and of equals the lowest."""
    return 1 + max(range(len(belief)), key=lambda index: round(belief[index], 12))


def _updated(belief: Sequence[float], likelihoods: Mapping[int, float]) -> list[float]:
    # A level whose prediction is unknown has met no evidence, and keeps its probability.
    evidence = sum(belief[i] * fit for i, fit in likelihoods.items()) / sum(belief[i] for i in likelihoods)
    bayes = [prior * likelihoods.get(i, evidence) / evidence for i, prior in enumerate(belief)]
    return [(1 - DRIFT) * chance + DRIFT / len(belief) for chance in bayes]


def _miss(space: ActionSpace, predicted: Any, actual: Any) -> float:
    try:
        return space.distance(space.read(predicted), space.read(actual))
    except Unreadable:
        # What was legal a turn ago may not be now, as when a budget has shrunk.
        if isinstance(space, Number) and all(isinstance(move, int | float) for move in (predicted, actual)):
            return space.distance(predicted, actual)
        return float(predicted != actual)
