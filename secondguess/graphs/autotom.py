"""AutoToM (Zhang et al., arXiv 2502.15676): Bayesian inverse planning, in a causal model that grows as needed."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from secondguess.core.actions import Choice
from secondguess.core.decision import Decision
from secondguess.core.errors import Unreadable, unknown
from secondguess.core.observation import LEAST_CHANCE, Inquiry, Public
from secondguess.core.sync import together
from secondguess.core.values import fingerprint
from secondguess.graphs.mind import Mind
from secondguess.graphs.mindzero import asking, belief
from secondguess.graphs.mindzero.tracker import (
    Inference,
    StepwiseTracker,
    Trajectory,
    likeliest_answer,
    paragraphs,
    require_count,
)
from secondguess.runtime.logprobs import gives_logprobs

ASKED = "Do these statements say what {other} wants (a goal), or what {other} thinks is true (a belief)?\n{listed}"
VARIABLES = (
    "To infer the {asked} of {other}, which hidden variables are needed to explain the actions? A goal is what"
    " {other} wants. A belief matters if {other} may not know how things stand, and an observation if that"
    " belief comes from what {other} has just seen. Choose as few as will do."
)
VALUES = {
    "goal": asking.QUESTION,
    "belief": "What may {other} think is true, of what matters to these actions?",
    "observation": "What may {other} have just seen or heard?",
}
GIVEN = {
    "goal": "The goal of {other}: {value}",
    "belief": "The belief of {other}: {value}",
    "earlier": "The belief of {other} a moment ago: {value}",
    "observation": "What {other} has just perceived: {value}",
}
LIKELY = {
    "observation": "Is {other} likely to have just perceived this? {value}",
    "belief": "Is this likely to be the belief of {other} now? {value}",
    "action": "Is {other} likely to act next as follows? {value}",
}

SURE_AT = 0.673
"""In nats: the entropy of 60% against 40%."""
LEAST_GAIN = 0.02

MODELS = ("goal", "belief", "goal, belief", "belief, observation", "goal, belief, observation")
"""The hidden variables that can go together. The state is given, and an observation acts through a belief."""

_LIKELIHOODS = ("auto", "logprobs", "rating")
_ABSENT = ("",)

Table = NDArray[np.float64]


@dataclass(frozen=True)
class CausalModel:
    """The hidden variables, over the steps from `first` to the last."""

    variables: tuple[str, ...]
    first: int

    def with_one_more(self) -> Iterator["CausalModel"]:
        for variables in (tuple(model.split(", ")) for model in MODELS):
            if len(variables) == len(self.variables) + 1 and {*self.variables} < {*variables}:
                yield replace(self, variables=variables)


def entropy(posterior: dict[str, float]) -> float:
    return -sum(p * math.log(p) for p in posterior.values() if p)


@dataclass
class _Inverter:
    """One inference. A value or a conditional is asked for once, whichever causal models share it."""

    walk: Trajectory
    mind: Mind
    n: int
    logprobs: bool
    asked: str = "goal"
    faults: int = 0
    values: dict[str, Sequence[str]] = field(default_factory=dict)
    chances: dict[str, float | None] = field(default_factory=dict)

    async def choose(self, name: str, question: str, options: Sequence[str]) -> str:
        story = self.walk.before(len(self.walk.steps))
        reply = await self.mind.at(name).ask(paragraphs(story, question), Choice(tuple(options)))
        if not reply.valid:
            raise Unreadable(name)
        return str(reply.value)

    async def posterior(self, model: CausalModel) -> dict[str, float]:
        """Of the asked variable, by the forward algorithm. Raises `Unreadable` if a reply that it needs is.

        P(goal, beliefs, observations, actions) is, with an even prior on the goal, the product over steps of
        P(observation | state) P(belief | earlier belief, observation or state) P(action | state, belief, goal).
        """
        last = len(self.walk.steps) - 1
        goals, beliefs = [
            await self._values(name, last) if name in model.variables else _ABSENT
            for name in ("goal", "belief")
        ]
        joint, earlier = np.ones((1, len(goals))), list(_ABSENT)
        for step in range(model.first, last + 1):
            if "belief" in model.variables:
                joint = (await self._transition(model, step, earlier, beliefs)).T @ joint
                earlier = list(beliefs)
            story, done = self.walk.before(step), self.walk.steps[step]
            prompts = [self._prompt(story, "action", done, belief=b, goal=g) for b in beliefs for g in goals]
            joint = joint * await self._table(prompts, len(beliefs), len(goals))
            joint /= joint.sum()
        names, weights = (goals, joint.sum(0)) if self.asked == "goal" else (beliefs, joint.sum(1))
        return belief.normalise(dict(zip(names, np.log(weights).tolist(), strict=True)))

    async def _transition(
        self, model: CausalModel, step: int, earlier: Sequence[str], beliefs: Sequence[str]
    ) -> Table:
        """P(belief | earlier belief), with a row for each earlier one, and the observation summed out."""
        story, seen, chances = self.walk.before(step), list(_ABSENT), np.ones(1)
        if "observation" in model.variables:
            seen = list(await self._values("observation", step - 1))
            chances = await self._table([self._prompt(story, "observation", o) for o in seen], len(seen))
            # A belief then knows the state only through the observation.
            story = ""
        prompts = [
            self._prompt(story, "belief", b, earlier=e, observation=o)
            for e in earlier
            for o in seen
            for b in beliefs
        ]
        table = await self._table(prompts, len(earlier), len(seen), len(beliefs))
        return np.asarray(
            np.einsum("o,eob->eb", chances / chances.sum(), table / table.sum(2, keepdims=True))
        )

    async def _values(self, variable: str, step: int) -> Sequence[str]:
        """Each step has its own observations. The goals and the beliefs are the same throughout."""
        name = f"{variable}-{step + 2}" if variable == "observation" else variable
        if name not in self.values:
            shown, other = self.walk.through(step), self.walk.subject
            self.values[name], _ = await asking.propose(
                self.mind.at("values", name), shown, other, {}, self.n, 1, VALUES[variable]
            )
        if not self.values[name]:
            raise Unreadable(name)
        return self.values[name]

    def _prompt(self, story: str, variable: str, value: str, **parents: str) -> str:
        other = self.walk.subject
        given = [GIVEN[name].format(other=other, value=held) for name, held in parents.items() if held]
        return paragraphs(story, "\n".join([*given, LIKELY[variable].format(other=other, value=value)]))

    async def _table(self, prompts: Sequence[str], *shape: int) -> Table:
        new = [prompt for prompt in dict.fromkeys(prompts) if prompt not in self.chances]
        asked = (asking.chance(self.mind.at(fingerprint(p)[:8]), p, self.logprobs) for p in new)
        self.chances.update(zip(new, await together(*asked), strict=True))
        chances = [self.chances[prompt] for prompt in prompts]
        if None in chances:
            raise Unreadable("a conditional")
        return np.array([max(chance or 0, LEAST_CHANCE) for chance in chances]).reshape(shape)

    async def grow(self, model: CausalModel) -> tuple[CausalModel, dict[str, float]]:
        """While unsure, add the variable that gains most, if it gains enough, and else an earlier step."""
        held = await self.posterior(model)
        while entropy(held) > SURE_AT:
            tried = {larger: found for larger in model.with_one_more() if (found := await self._try(larger))}
            best = min(tried, key=lambda larger: entropy(tried[larger]), default=None)
            if best and entropy(held) - entropy(tried[best]) >= LEAST_GAIN:
                model, held = best, tried[best]
            elif model.first and (found := await self._try(longer := replace(model, first=model.first - 1))):
                model, held = longer, found
            else:
                break
        return model, held

    async def _try(self, model: CausalModel) -> dict[str, float]:
        try:
            return await self.posterior(model)
        except Unreadable:
            self.faults += 1
            return {}


@dataclass(frozen=True)
class AutoToM(StepwiseTracker):
    """Infer each other player's goal, or what a question asks, by enumerating a small causal model.

    The model proposes the hidden variables, `n` values of each, and every conditional, by its `logprobs` or a
    `rating`. Inference starts from the last step, and grows while the posterior's entropy is above 0.673.
    """

    _: KW_ONLY
    n: int = 2
    likelihood: Literal["auto", "logprobs", "rating"] = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("n", self.n, 2, 8)
        if self.likelihood not in _LIKELIHOODS:
            raise unknown("likelihood", self.likelihood, _LIKELIHOODS)

    def tracking_calls(self, players: int) -> int:
        # For one step, each parent has n values or is absent: observations, beliefs and actions.
        conditionals = self.n + self.n * (self.n + 1) ** 2 + self.n * (self.n + 1)
        # A rating may follow log-probabilities that say nothing.
        each = 1 if self.likelihood == "rating" else 2
        return max(players - 1, 1) * (3 + self.steps * (1 + each * conditionals))

    async def _infer(self, public: Public, other: str, record: dict[str, Any], mind: Mind) -> Inference:
        walk = Trajectory.of(public, other, self.steps, self.window)
        logprobs = self.likelihood == "logprobs" or (self.likelihood == "auto" and gives_logprobs(mind.model))
        inverter = _Inverter(walk, mind, self.n, logprobs)
        try:
            if public.inquiry:
                options = list(public.inquiry.hypotheses.values())
                question = ASKED.format(other=other, listed="\n".join(f"- {each}" for each in options))
                inverter.asked = await inverter.choose("asked", question, ("goal", "belief"))
                inverter.values[inverter.asked] = options
            question = VARIABLES.format(other=other, asked=inverter.asked)
            chosen = await inverter.choose("variables", question, [m for m in MODELS if inverter.asked in m])
            model, held = await inverter.grow(CausalModel(tuple(chosen.split(", ")), len(walk.steps) - 1))
        except Unreadable:
            return Inference({}, {}, inverter.faults + 1)
        used = {"variables": list(model.variables), "steps": len(walk.steps) - model.first}
        return Inference(held, used, inverter.faults)

    def _answer(self, inquiry: Inquiry, found: Inference) -> Decision:
        return likeliest_answer(inquiry, found.belief)
