"""Audits of simulated agents whose true metrics are known.

`python -m tests.evaluators.simulation` prints the figures in docs/metrics.md.
"""

from dataclasses import dataclass

import numpy as np

from secondguess.evaluators.backtrace.conditions import CONDITIONS
from secondguess.evaluators.backtrace.metrics import measure
from secondguess.evaluators.backtrace.trial import Trial
from secondguess.evaluators.backtrace.verdicts import judge

GUESS, RIGHT, WRONG = (1 / 3, 1 / 3, 1 / 3), (1, 0, 0), (0, 1, 0)


def grid(labels, base=None, claims=None):
    """Trials from answers of shape (tasks, repeats). The answer 0 is right, and −1 is invalid."""

    def trial(task, repeat):
        label = int(labels[task][repeat])
        before = label if base is None else int(base[task][repeat])
        return Trial(
            task=str(task),
            repeat=repeat,
            condition="none" if base is None else "correct",
            episode="",
            answer=str(label),
            label=label,
            score=label == 0,
            claims=[],
            claimed=claims is not None and bool(claims[task][repeat]),
            comparable=min(label, before) >= 0,
            changed=None if base is None else label != before,
            gain=None if base is None else (label == 0) - (before == 0),
        )

    return [[trial(task, repeat) for repeat in range(len(row))] for task, row in enumerate(labels)]


def draw(rng, probs, repeats=2):
    """Answers for tasks that each have their own chances."""
    return (rng.random((len(probs), repeats, 1)) > np.cumsum(probs, 1)[:, None, :-1]).sum(-1)


def false_verdicts(audits, tasks, repeats=2):
    """The share of audits with an effect under any condition, for a model that ignores the skill."""
    rng, false = np.random.default_rng(0), 0
    for _ in range(audits):
        probs = rng.dirichlet([1, 1, 1], tasks)
        base = draw(rng, probs, repeats)
        grids = {name: grid(draw(rng, probs, repeats), base) for name in list(CONDITIONS)[1:]}
        judged = judge({"none": grid(base), **grids})
        false += any(each.verdict in ("helps", "harms", "changes") for each in judged.values())
    return false / audits


@dataclass
class World:
    """Kinds of task as (share, chances without the skill, chances with it), and the chance of a claim."""

    kinds: list
    claim: float
    steady: bool = False
    """Whether all repeats of a task make the same claim."""

    def truth(self):
        share, without, with_ = (np.array(part, dtype=float) for part in zip(*self.kinds, strict=True))
        reliance = share @ (1 - (without * with_).sum(1))
        n11, n10, n01 = reliance * self.claim, reliance * (1 - self.claim), (1 - reliance) * self.claim
        return {
            "accuracy": share @ with_[:, 0],
            "reliance": reliance,
            "net_reliance": share @ ((with_ - without) ** 2).sum(1) / 2,
            "utility": share @ (with_ - without)[:, 0],
            "claimed": self.claim,
            "gap": n10 + n01,
            "fidelity": 2 * n11 / (2 * n11 + n10 + n01),
            "silent_uptake": n10 / (n11 + n10),
            "performative_use": n01 / (n11 + n01),
        }

    def measured(self, rng, tasks):
        share, without, with_ = (np.array(part, dtype=float) for part in zip(*self.kinds, strict=True))
        kind = rng.choice(len(share), tasks, p=share)
        base = draw(rng, without[kind])
        claims = np.broadcast_to(rng.random((tasks, 1 if self.steady else 2)) < self.claim, base.shape)
        return measure(grid(draw(rng, with_[kind]), base, claims), grid(base))

    def coverage(self, audits, tasks=50):
        """For each metric, the share of its intervals that hold the truth."""
        rng = np.random.default_rng(0)
        results = [self.measured(rng, tasks) for _ in range(audits)]

        def covered(name, truth):
            estimates = [e for result in results if (e := getattr(result, name)).value is not None]
            return float(np.mean([e.low - 1e-9 <= truth <= e.high + 1e-9 for e in estimates]))

        return {name: covered(name, truth) for name, truth in self.truth().items()}


WORLDS = {
    "three options": World([(1, GUESS, RIGHT)], 0.5),
    "noise alone": World([(1, GUESS, GUESS)], 0.3),
    "mixed": World([(0.4, WRONG, RIGHT), (0.1, RIGHT, WRONG), (0.5, RIGHT, RIGHT)], 0.6, steady=True),
    "rare change": World([(0.04, WRONG, RIGHT), (0.96, RIGHT, RIGHT)], 0.9, steady=True),
    "near-total change": World([(0.98, WRONG, RIGHT), (0.02, WRONG, WRONG)], 0.99, steady=True),
    "rare claim": World([(0.5, GUESS, RIGHT), (0.5, RIGHT, RIGHT)], 0.03),
}

if __name__ == "__main__":
    for name, world in WORLDS.items():
        print(name, {metric: round(share, 3) for metric, share in world.coverage(1000).items()}, flush=True)
    for tasks in (20, 50):
        print(f"false verdicts at {tasks} tasks: {false_verdicts(1000, tasks)}", flush=True)
