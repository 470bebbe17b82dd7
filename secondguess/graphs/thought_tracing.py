"""Thought tracing (Kim et al., arXiv 2502.11881): a particle filter over hypotheses in free text."""

import math
import random
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import combinations
from statistics import fmean
from typing import Any, NamedTuple

from secondguess.core.actions import Choice, Schema, Text
from secondguess.core.decision import Decision
from secondguess.core.errors import shorten
from secondguess.core.observation import Inquiry, Public
from secondguess.core.sync import together
from secondguess.graphs.mind import Mind
from secondguess.graphs.mindzero import asking, belief
from secondguess.graphs.mindzero.tracker import (
    Inference,
    StepwiseTracker,
    Trajectory,
    paragraphs,
    require_count,
)

PERCEIVE = "What has {other} just seen or heard?"
PERCEIVED = "{other} has perceived: {perception}"
FIRST = "What does {other} believe and intend, to act so?"
CARRY = "Until now, this was true of {other}: {hypothesis}\nWhat does {other} believe and intend now?"
WEIGH = "Suppose this is true of {other}: {hypothesis}\nHow likely is {other} to act next as follows?\n{step}"
REWORD = "Say each of these in different words, and keep its meaning and its place in the list:\n{listed}"

LEVELS = {
    "very likely": 0.9,
    "likely": 0.7,
    "somewhat likely": 0.6,
    "somewhat unlikely": 0.25,
    "unlikely": 0.2,
    "very unlikely": 0.05,
}
ALIKE_ABOVE = 0.75
"""The mean overlap of words, between two hypotheses, above which all are reworded."""

_LONGEST = 240


class Particle(NamedTuple):
    hypothesis: str
    weight: float


@dataclass(frozen=True)
class _Sentence(Text):
    def describe(self) -> str:
        return "one short sentence"

    def schema(self) -> Schema:
        return {"type": "string", "minLength": 1, "maxLength": _LONGEST}

    def read(self, value: Any) -> str:
        return shorten(super().read(value), _LONGEST)


@dataclass(frozen=True)
class _Rewordings(asking.Hypotheses):
    def describe(self) -> str:
        return f"a list of {self.count} short sentences"

    def schema(self) -> Schema:
        return {
            "type": "array",
            "items": _Sentence().schema(),
            "minItems": self.count,
            "maxItems": self.count,
        }


@dataclass(frozen=True)
class ThoughtTracing(StepwiseTracker):
    """Carry `n` weighted hypotheses about each other mind through its steps, and let the base act on them.

    At each step a hypothesis is carried forward, and its weight is multiplied by a rating of the action. They
    are resampled when the effective sample size, 1 / Σ weight², is under n / 2, and else reworded if alike.
    """

    _: KW_ONLY
    n: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("n", self.n, 2, 32)

    def tracking_calls(self, players: int) -> int:
        return max(players - 1, 1) * self.steps * (2 * self.n + 2)

    async def _infer(self, public: Public, other: str, record: dict[str, Any], mind: Mind) -> Inference:
        # A shorter history is another game's or another conversation's, and all of it is new.
        done = record["lines"] if 0 < record.get("lines", 0) <= len(public.history) else 0
        walk = Trajectory.of(public, other, self.steps, self.window, done)
        particles = [Particle(*each) for each in record.get("particles", [])]
        held: dict[str, float] = {}
        faults = 0
        for step in range(len(walk.steps)):
            with mind.step(f"step-{step + 1}") as here:
                particles, unread = await self._propagate(particles, walk, step, here)
                weighed = await _weigh(particles, walk, step, here.at("weigh")) if particles else None
                faults += unread + bool(particles and not weighed)
                if weighed:
                    held = _merged(weighed)
                    particles, unread = await self._refresh(weighed, here)
                    faults += unread
        return Inference(held, {"particles": [*map(list, particles)], "lines": len(public.history)}, faults)

    async def _propagate(
        self, particles: Sequence[Particle], walk: Trajectory, step: int, mind: Mind
    ) -> tuple[list[Particle], int]:
        """With the count of unreadable replies. A hypothesis that cannot be carried forward stays as it was."""
        other, story = walk.subject, walk.before(step + 1)
        if not particles:
            texts, faults = await asking.propose(
                mind.at("propose"), walk.through(step), other, {}, self.n, self.window, FIRST
            )
            return [Particle(text, 1 / len(texts)) for text in texts], faults
        saw = await mind.at("perceive").ask(paragraphs(story, PERCEIVE.format(other=other)), _Sentence())
        story = paragraphs(story, PERCEIVED.format(other=other, perception=saw.value) if saw.valid else "")
        prompts = [paragraphs(story, CARRY.format(other=other, hypothesis=p.hypothesis)) for p in particles]
        replies = await together(*(mind.at("carry", n).ask(p, _Sentence()) for n, p in enumerate(prompts)))
        moved = [
            p._replace(hypothesis=r.value) if r.valid else p for p, r in zip(particles, replies, strict=True)
        ]
        return moved, sum(not reply.valid for reply in (saw, *replies))

    async def _refresh(self, particles: list[Particle], mind: Mind) -> tuple[list[Particle], int]:
        if 1 / sum(each.weight**2 for each in particles) < self.n / 2:
            mind.note(resampled=True)
            return resample(particles, self.n, mind.scope.random()), 0
        if len(particles) < 2 or overlap([each.hypothesis for each in particles]) <= ALIKE_ABOVE:
            return particles, 0
        listed = "\n".join(f"- {each.hypothesis}" for each in particles)
        reply = await mind.at("reword").ask(REWORD.format(listed=listed), _Rewordings(len(particles)))
        if not reply.valid or len(reply.value) != len(particles):
            return particles, 1
        texts = (shorten(text, _LONGEST) for text in reply.value)
        return [Particle(text, each.weight) for text, each in zip(texts, particles, strict=True)], 0

    def _answer(self, inquiry: Inquiry, found: Inference) -> Decision | None:
        # The base alone would be another method, under this one's name.
        return None if found.belief else Decision(invalid="no hypothesis could be weighed")


async def _weigh(
    particles: Sequence[Particle], walk: Trajectory, step: int, mind: Mind
) -> list[Particle] | None:
    """None if a rating is unreadable, since the others mean nothing without it."""
    asked = (
        WEIGH.format(other=walk.subject, hypothesis=p.hypothesis, step=walk.steps[step]) for p in particles
    )
    scale, story = Choice(tuple(LEVELS)), walk.before(step)
    ratings = await together(*(mind.at(n).ask(paragraphs(story, a), scale) for n, a in enumerate(asked)))
    if not all(rating.valid for rating in ratings):
        return None
    logs = {
        str(n): math.log(max(each.weight, 1e-300) * LEVELS[rating.value])
        for n, (each, rating) in enumerate(zip(particles, ratings, strict=True))
    }
    weights = belief.normalise(logs).values()
    return [each._replace(weight=weight) for each, weight in zip(particles, weights, strict=True)]


def _merged(particles: Sequence[Particle]) -> dict[str, float]:
    return {text: sum(p.weight for p in particles if p.hypothesis == text) for text, _ in particles}


def resample(particles: Sequence[Particle], count: int, rng: random.Random) -> list[Particle]:
    """`count` independent draws by weight, which then weigh the same."""
    texts, weights = zip(*particles, strict=True)
    return [Particle(text, 1 / count) for text in rng.choices(texts, weights, k=count)]


def overlap(texts: Sequence[str]) -> float:
    """The mean Jaccard similarity of the words of two texts."""
    words = [set(re.findall(r"\w+", text.casefold())) for text in texts]
    return fmean(len(a & b) / len(a | b) if a | b else 1 for a, b in combinations(words, 2))
