"""Trains the compact network from nothing, by group-relative updates on the self-supervised reward."""

import math
import random
from collections import deque
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch

from secondguess.core.decision import Decision
from secondguess.core.observation import Observation, Public
from secondguess.core.sync import wait
from secondguess.environments.grid.world import GridWorld
from secondguess.environments.world import ASSISTANT, PERSON
from secondguess.models import compact
from secondguess.training.grid_trainer import HORIZON, GridTrainer
from secondguess.training.plan import TrainingPlan
from secondguess.training.reward import Floats, bound, log_joints

GROUP = 16
HYPOTHESES = 8
FRESH, KEPT = 4, 8
"""An update watches `FRESH` new episodes, and learns from those of the last `KEPT` updates."""
ASSISTED = 1
QUESTIONS = 4

_NEIGHBOURS = np.array(
    [[n for n, other in enumerate(compact.PAIRS) if len({*pair, *other}) == 3] for pair in compact.PAIRS]
)


class Lesson(NamedTuple):
    """One episode, padded to `HORIZON`: the network's input, and the reward's terms after each step."""

    start: compact.Features
    steps: compact.Features
    joints: Floats
    likelihoods: Floats
    real: Floats


def advantages(rewards: Floats) -> Floats:
    """Each reward relative to its group, which is the first axis. Equal rewards teach nothing."""
    relative: Floats = (rewards - rewards.mean(0)) / (rewards.std(0) + 0.01)
    return relative


class Trainer(GridTrainer):
    name: ClassVar[str] = "compact"
    default_steps: ClassVar[int] = 800
    stride: ClassVar[int] = 4

    def __init__(self, plan: TrainingPlan) -> None:
        super().__init__(plan)
        self._lessons = lru_cache(KEPT)(self._watch)

    def build(self) -> Any:
        return compact.CompactNetwork()

    def goal_probs(self, public: Public, options: Sequence[str] | None = None) -> dict[str, float]:
        return compact.goal_probs(self.network, public, options)

    def _watch(self, step: int) -> list[Lesson]:
        seeds = self.plan.training_seeds(step, FRESH)
        seen = [wait(assisted(self.world, seed, HORIZON)) for seed in seeds[:ASSISTED]]
        seen += [unassisted(self.world, seed, HORIZON) for seed in seeds[ASSISTED:]]
        return [self._lesson(public) for public in seen]

    def _lesson(self, public: Public) -> Lesson:
        start, steps = compact.features(public.facts)
        joints = log_joints(public, PERSON, compact.hypotheses(public), self.plan.ablation)
        rows = steps, joints, joints - joints[0], np.ones(len(joints))
        filler = HORIZON - len(steps)
        return Lesson(start, *(np.concatenate([r, np.zeros((filler, *r.shape[1:]), r.dtype)]) for r in rows))

    def _tensor(self, values: Any) -> Any:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)

    def update(self, step: int) -> float:
        """One update, with a group of outputs for every prefix of every episode. Gives their mean reward."""
        rng = np.random.default_rng(self.seed(step))
        lessons = [one for past in range(max(1, step - KEPT + 1), step + 1) for one in self._lessons(past)]
        batch = Lesson(*map(np.stack, zip(*lessons, strict=True)))
        real = batch.real > 0
        beliefs, choices = (
            logits[self._tensor(real) > 0]
            for logits in self.network(self._tensor(batch.start), self._tensor(batch.steps))
        )
        proposing, rewards = self._propose(beliefs, batch.joints[real], rng)
        loss = proposing + self._choose(choices, batch.likelihoods[real], rng)
        self.descend(loss, 4e-3 * min(step / 20, 1 / math.hypot(1, step / 250)))
        return float(rewards.mean())

    def _propose(self, logits: Any, joints: Floats, rng: np.random.Generator) -> tuple[Any, Floats]:
        """An output is a set of hypotheses drawn from the network. Merged, their shares are its q."""
        size = 1 if self.plan.ablation == "one-hypothesis" else HYPOTHESES
        counts = _draw(logits, size, rng)
        rewards = bound(counts / size, joints, self.plan.ablation)
        return self._loss(logits, counts / math.sqrt(size), rewards), rewards

    def _choose(self, logits: Any, likelihoods: Floats, rng: np.random.Generator) -> Any:
        """Two-way questions on random pairs that share an object. A choice earns its log-likelihood."""
        one = rng.integers(len(_NEIGHBOURS), size=(len(logits), QUESTIONS))
        options = np.stack([one, _NEIGHBOURS[one, rng.integers(_NEIGHBOURS.shape[1], size=one.shape)]], -1)
        rows = np.arange(len(logits))[:, None, None]
        offered = logits.gather(1, self._tensor(options).long().flatten(1)).view(options.shape)
        counts = _draw(offered, 1, rng)
        return self._loss(offered, counts, (counts * likelihoods[rows, options]).sum(-1))

    def _loss(self, logits: Any, counts: Floats, rewards: Floats) -> Any:
        """−mean(advantage · log P(output)). The outputs are drawn afresh, so no ratio needs clipping."""
        weights = (advantages(rewards)[..., None] * counts).mean(0)
        return -(self._tensor(weights) * logits.log_softmax(-1)).sum(-1).mean()


def _draw(logits: Any, size: int, rng: np.random.Generator) -> Floats:
    """For each of a group of outputs, how often each hypothesis is among its `size` draws."""
    probs = logits.detach().cpu().double().softmax(-1).numpy()
    return rng.multinomial(size, probs, size=(GROUP, *probs.shape[:-1])).astype(float)


def unassisted(world: GridWorld, seed: int, steps: int) -> Public:
    """The first steps of a person who acts alone. Training sees only what is public."""
    return deque(islice(world.watch(seed), steps), maxlen=1)[0]


async def assisted(world: GridWorld, seed: int, steps: int) -> Public:
    """The first steps of a person whose assistant pursues a goal drawn from the prior, right or wrong.

    A proposer that is to assist must have seen how a person acts when objects are moved.
    """
    state = world.start([PERSON, ASSISTANT], seed)
    person: Any = world.person()  # It calls no model, so it needs no scope.
    public = world.public(state)
    planner = public.planner
    assert planner is not None
    guess = {random.Random(f"guess {seed}").choice(planner.hypotheses(public)): 1.0}
    while world.movers(state) and len(public.history) < steps:
        own, helping = (
            Observation(seat, public, world.private(state, seat), world.action(state, seat))
            for seat in (PERSON, ASSISTANT)
        )
        decision, _ = await person.act(own, {}, None)
        state = world.step(
            state, {PERSON: decision, ASSISTANT: Decision(value=planner.respond(helping, guess))}
        )
        public = world.public(state)
    return public
