"""What the strategies that track other minds share: whose minds, their actions as steps, and acting on a belief."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from sentencex import segment

from secondguess.core.decision import Decision, Memory
from secondguess.core.errors import InputError
from secondguess.core.observation import Belief, Inquiry, Observation, Private, Public
from secondguess.core.sync import together
from secondguess.core.values import as_json
from secondguess.graphs.baselines import Wrapper
from secondguess.graphs.mind import Mind
from secondguess.graphs.mindzero import belief
from secondguess.graphs.strategy import Graph, Thought, in_order

BELIEF = "Your belief about {other}: {belief}."
AS_DESCRIBED = "The others act as described."
MOST_STEPS = 20


@dataclass(frozen=True)
class Tracker(Wrapper):
    """A strategy that can be `k-level`'s model of what its opponents know."""

    @abstractmethod
    def tracking_calls(self, players: int) -> int:
        """The most calls in `track`."""

    @abstractmethod
    async def track(self, seen: Observation, memory: Memory, mind: Mind) -> tuple[dict[str, Private], Memory]:
        """All but acting: what each other player would know if the belief were right."""

    def calls(self, players: int) -> int | None:
        return self.base_calls(players, plus=self.tracking_calls(players))


def subjects(seen: Observation) -> list[str]:
    """Those whose minds are in question. An environment with a planner says who they are."""
    if seen.public.inquiry:
        return [seen.public.inquiry.subject]
    return [o for o in seen.others if not seen.public.planner or belief.planner_of(seen.public, o)]


def likeliest_answer(inquiry: Inquiry, held: Belief) -> Decision:
    probs = sorted((held.get(h, 0.0), answer) for answer, h in inquiry.hypotheses.items())
    # Rounding must not break a tie.
    if math.isclose(probs[-1][0], probs[-2][0], rel_tol=1e-12):
        return Decision(invalid="the hypotheses could not be weighed, or weigh the same")
    return Decision(value=probs[-1][1])


def require_count(name: str, value: object, least: int, most: int) -> None:
    if not (type(value) is int and least <= value <= most):
        raise InputError(f"{name} must be a whole number from {least} to {most}, not {value!r}.")


@dataclass(frozen=True)
class Trajectory:
    """A scene, and what was done in it, as `steps` in words."""

    subject: str
    scene: str
    steps: Sequence[str]

    @classmethod
    def of(cls, public: Public, subject: str, most: int, window: int, done: int = 0) -> "Trajectory":
        """A step is a line of history, or a sentence of a question's actions. Past `most`, the earliest are one.

        The first `done` lines of history are part of the scene.
        """
        if public.inquiry and public.inquiry.actions:
            scene = public.inquiry.context
            lines = [text for each in segment("en", public.inquiry.actions) if (text := each.strip())]
        else:
            oldest = max(len(public.history) - window, 0)
            earlier, lines = public.history[oldest:done], list(public.history[max(oldest, done) :])
            scene = paragraphs(public.rules, public.situation, "\n".join(earlier))
            lines = lines if public.history else [AS_DESCRIBED]
        joined = max(len(lines) - most, 0) + 1
        return cls(subject, scene, [" ".join(lines[:joined]), *lines[joined:]] if lines else [])

    def before(self, step: int) -> str:
        return paragraphs(self.scene, "\n".join(self.steps[:step]))

    def through(self, step: int) -> Public:
        """What a proposer is shown. It has no planner, so hypotheses are free text."""
        return Public(self.before(step + 1), {})


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


@dataclass(frozen=True)
class Inference:
    """What was inferred of one mind. `record` is JSON, which the next turn gets back and the notes show."""

    belief: dict[str, float]
    record: dict[str, Any]
    faults: int


class Inferred(Thought):
    found: dict[str, Inference]


@dataclass(frozen=True)
class StepwiseTracker(Tracker):
    """Infers each mind from up to `steps` steps, within the latest `window` lines of history, by a model alone."""

    _: KW_ONLY
    steps: int = 8
    window: int = 20

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("steps", self.steps, 1, MOST_STEPS)
        require_count("window", self.window, 1, 10_000)

    @abstractmethod
    async def _infer(self, public: Public, other: str, record: dict[str, Any], mind: Mind) -> Inference:
        """The belief is empty when too little was readable."""

    def build(self) -> Graph:
        return in_order(Inferred, infer=self._infer_all, act=self._act)

    async def track(self, seen: Observation, memory: Memory, mind: Mind) -> tuple[dict[str, Private], Memory]:
        state = await self._infer_all({"observation": seen, "memory": memory}, mind)
        public, beliefs = replace(seen.public, planner=None), state["memory"]["beliefs"]
        privates = {o: belief.as_private(public, o, held, len(held)) for o, held in beliefs.items() if held}
        return privates, state["memory"]

    async def _infer_all(self, state: Any, mind: Mind) -> dict[str, Any]:
        """With nothing readable this turn, the earlier belief stands."""
        seen, memory = state["observation"], state["memory"]
        others, records, earlier = subjects(seen), memory.get("records", {}), memory.get("beliefs", {})
        each = (self._infer(seen.public, o, records.get(o, {}), mind.imagine(o)) for o in others)
        found = dict(zip(others, await together(*each), strict=True))
        beliefs = {
            o: belief.likeliest(f.belief, len(f.belief)) or earlier.get(o, {}) for o, f in found.items()
        }
        mind.note(belief=as_json(beliefs))
        records = {other: inference.record for other, inference in found.items()}
        return {"found": found, "memory": {**memory, "beliefs": beliefs, "records": records}}

    async def _act(self, state: Inferred, mind: Mind) -> dict[str, Any]:
        seen, memory = replace(state["observation"], window=self.window), state["memory"]
        inquiry = seen.public.inquiry
        decision = self._answer(inquiry, state["found"][inquiry.subject]) if inquiry else None
        if decision is None:
            for other, held in memory["beliefs"].items():
                if held:
                    words = belief.in_words(replace(seen.public, planner=None), other, held, len(held))
                    seen = seen.noting(BELIEF.format(other=other, belief=words))
            decision, memory = await self.consult(seen, memory, mind)
        faults = sum(inference.faults for inference in state["found"].values())
        noted = decision.noting(beliefs=memory["beliefs"], inference=memory["records"], faults=faults)
        return {"decision": noted, "memory": memory}

    @abstractmethod
    def _answer(self, inquiry: Inquiry, found: Inference) -> Decision | None:
        """The answer to a question about a mind, or None to leave it to the base."""
