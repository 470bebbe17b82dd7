"""Trains a language model to score hypotheses, on the exact expectation of the self-supervised reward."""

import math
import random
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, ClassVar

import torch

from secondguess.core.errors import InputError
from secondguess.core.observation import Public
from secondguess.environments.world import PERSON
from secondguess.models import ranker
from secondguess.training.grid_trainer import GridTrainer
from secondguess.training.reward import Floats, log_joints

MOMENTS = 8
HYPOTHESES = 4
LEARNING_RATE = 1e-3

_EPISODES = 200


class Trainer(GridTrainer):
    name: ClassVar[str] = "ranker"
    default_steps: ClassVar[int] = 100
    stride: ClassVar[int] = 8

    def build(self) -> Any:
        return ranker.Ranker(self.plan.proposer.removeprefix("local:"))

    def goal_probs(self, public: Public, options: Sequence[str] | None = None) -> dict[str, float]:
        return ranker.goal_probs(self.network, public, options)

    def _moments(self, step: int) -> Iterator[tuple[list[str], Floats]]:
        """Of one moment of each episode: the lines of a few hypotheses from the prior, and their log joints."""
        for seed in self.plan.training_seeds(step, _EPISODES):
            rng = random.Random(seed)
            public = rng.choice(list(self.world.watch(seed)))
            assert public.planner is not None
            allowed = public.planner.hypotheses(public)
            names = rng.sample(allowed, min(len(allowed), HYPOTHESES))
            lines = [ranker.line(public.facts, name) for name in names]
            if len(set(lines) - {ranker.OTHER_LOAD}) > 1:
                yield lines, log_joints(public, PERSON, names)[-1]

    def update(self, step: int) -> float:
        """One step up the gradient of R itself, so nothing is sampled. Gives the mean R."""
        moments = list(islice(self._moments(step), MOMENTS))
        if not moments:
            raise InputError(f"{_EPISODES} episodes of {self.plan.world} gave nothing to train on.")
        scores = self.network([line for lines, _ in moments for line in lines])
        rewards, scaled = [], []
        for own, (_, joints) in zip(scores.split([len(m[0]) for m in moments]), moments, strict=True):
            logs = own.log_softmax(0)
            rewards.append((logs.exp() * (logs.new_tensor(joints) - logs)).sum())
            # As in GRPO, each group counts alike, however widely its rewards are spread.
            scaled.append(rewards[-1] / (1 + joints.std()))
        self.descend(
            -torch.stack(scaled).mean(), LEARNING_RATE * min(step / 20, 1 / math.hypot(1, step / 150))
        )
        return float(torch.stack(rewards).detach().mean())
