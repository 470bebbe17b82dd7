"""What an environment may know about how its players act, for those who infer their minds."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from secondguess.core.observation import Observation, Private, Public

Belief = Mapping[str, float]
"""Probabilities by hypothesis. A hypothesis is short text, such as "red star and blue square"."""

LEAST_CHANCE = 1e-6
"""The floor of one action's probability, so that an action which nothing explains rules nothing out."""


class Planner(ABC):
    """Works from what is public alone, so that no true goal can reach it."""

    @abstractmethod
    def describe(self, public: Public) -> str:
        """The words that complete "A hypothesis is ..." in a prompt, with the form to write one in."""

    @abstractmethod
    def hypotheses(self, public: Public) -> Sequence[str]:
        """Every hypothesis that the prior allows, in canonical form."""

    @abstractmethod
    def read(self, public: Public, text: str) -> str | None:
        """The canonical form of a hypothesis that a model wrote, or None if it is malformed."""

    def explains(self, player: str) -> bool:
        """Whether this seat has a hidden goal that the planner models."""
        return True

    def priors(self, public: Public, hypotheses: Sequence[str]) -> Sequence[float]:
        """P(hypothesis). It may be 0."""
        return [1 / len(self.hypotheses(public))] * len(hypotheses)

    @abstractmethod
    def likelihoods(
        self, public: Public, player: str, hypotheses: Sequence[str]
    ) -> Sequence[Sequence[float]]:
        """P(action | state, hypothesis), with a row for each action of `player` so far."""

    def respond(self, observation: Observation, belief: Belief) -> Any | None:
        """The best legal move given a belief about the other player, or None to leave that to a model."""
        return None

    def summary(self, public: Public, belief: Belief) -> str | None:
        """The belief in words, where its few likeliest hypotheses would say too little."""
        return None

    def private(self, public: Public, belief: Belief) -> Private | None:
        """What the other player would know if the belief were true, for imagining its view."""
        return None


@dataclass(frozen=True)
class Inquiry:
    """A question about the mind of `subject`. Each legal answer stands for one of the `hypotheses`.

    Where there is no planner, `context` and `actions` are the scene and what the subject did in it.
    """

    subject: str
    hypotheses: Mapping[str, str]
    context: str = ""
    actions: str = ""
