"""What `--stop-early` saves, and how often it is wrong, over simulated audits of 500 tasks and seven conditions.

The answers are drawn from known chances, and go through the audit's own tests, Holm levels, verdicts and intervals.
"""

import sys
from dataclasses import dataclass

import numpy as np

from secondguess.core import sequential, statistics
from secondguess.core.results import Estimate
from secondguess.counterfactual.verdicts import Test, verdict
from secondguess.evaluators.backtrace import stopping
from secondguess.evaluators.backtrace.conditions import CONDITIONS
from secondguess.evaluators.backtrace.control import CASES
from secondguess.evaluators.backtrace.verdicts import weighted

TASKS, REPEATS, CLAIM = 500, 2, 0.6
VARIED = list(CONDITIONS)[1:]
EFFECTS = ("helps", "harms", "changes")


@dataclass(frozen=True)
class World:
    """The chance of a right answer without and with the skill. A `steady` model repeats itself.

    Only `correct` has an effect, so no other condition lends it any of its share of the error rate.
    """

    without: float
    with_skill: float
    steady: bool = False

    def answers(self, rng, chance, audits):
        drawn = rng.random((audits, TASKS, 1 if self.steady else REPEATS)) < chance
        return np.broadcast_to(drawn, (audits, TASKS, REPEATS)).astype(int)

    def truth(self):
        gain = self.with_skill - self.without
        differ = self.with_skill + self.without - 2 * self.with_skill * self.without
        net = differ if self.steady else gain**2
        return {"accuracy": self.with_skill, "utility": gain, "net_reliance": net, "silent_uptake": 1 - CLAIM}


WORLDS = {
    "30% to 80%": World(0.3, 0.8),
    "30% to 80%, steady, and some tasks break": World(0.3, 0.8, steady=True),
    "50% to 60%": World(0.5, 0.6),
    "no effect at 30%": World(0.3, 0.3),
    "no effect at 50%": World(0.5, 0.5),
    "no effect at 95%": World(0.95, 0.95),
}


def verdicts(p_values, gains):
    tests = weighted(
        {key: Test("", Estimate(value=gains[key[0]], low=0, high=0), p, 0) for key, p in p_values.items()}
    )
    words = {"unusable": None, "too_few": "", "all_noise": ""}
    return {
        name: verdict(tests[name, "utility"], tests[name, "net"], Estimate(), **words)[0] for name in VARIED
    }


def simulate(world, audits):
    rng = np.random.default_rng(0)
    base = world.answers(rng, world.without, audits)
    idle = {name: base if world.steady else world.answers(rng, world.without, audits) for name in VARIED}
    answers = idle | {"correct": world.answers(rng, world.with_skill, audits)}
    values = {}
    for name, each in answers.items():
        values[name, "utility"] = (each - base).mean(2)
        net = statistics.net_reliance(each.reshape(-1, REPEATS), base.reshape(-1, REPEATS))
        values[name, "net"] = net.reshape(audits, TASKS)

    stops, found, going = np.zeros(audits, int), [{}] * audits, np.arange(audits)
    for look in [*stopping.looks(TASKS), TASKS]:
        seen = {key: each[going, :look] for key, each in values.items()}
        p_values = {key: sequential.betting_test(each, above=key[1] == "net") for key, each in seen.items()}
        gains = {name: seen[name, "utility"].mean(1) for name in VARIED}
        for row, audit in enumerate(going):
            own = ({key: each[row] for key, each in figures.items()} for figures in (p_values, gains))
            stops[audit], found[audit] = look, verdicts(*own)
        going = going[[not stopping.settled(found[audit]["correct"], scored=True) for audit in going]]
        if not going.size:
            break

    intervals, covered = sequential.ConfidenceSequences(REPEATS), dict.fromkeys(world.truth(), 0)
    for audit, stop in enumerate(stops):
        changed = (answers["correct"] != base)[audit, :stop]
        silent = changed & (rng.random((stop, 1)) >= CLAIM)
        estimates = {
            "accuracy": intervals.rate(answers["correct"][audit, :stop].mean(1)),
            "utility": intervals.difference(values["correct", "utility"][audit, :stop]),
            "net_reliance": intervals.difference(values["correct", "net"][audit, :stop]),
            "silent_uptake": intervals.ratio(silent.sum(1), changed.sum(1)),
        }
        for name, truth in world.truth().items():
            covered[name] += estimates[name].low <= truth <= estimates[name].high

    def calls(tasks):
        return 2 * tasks * REPEATS * len(CONDITIONS) + len(CASES)

    unmoved = VARIED if world.with_skill == world.without else VARIED[1:]
    return {
        "tasks": stops.mean(),
        "calls": calls(stops.mean()) / calls(TASKS),
        "helps": np.mean([each["correct"] == "helps" for each in found]),
        "false verdicts": np.mean([any(each[name] in EFFECTS for name in unmoved) for each in found]),
        "lowest coverage": min(covered.values()) / audits,
        "mean utility": np.mean(
            [values["correct", "utility"][n, :stop].mean() for n, stop in enumerate(stops)]
        ),
    }


if __name__ == "__main__":
    for title, world in WORLDS.items():
        figures = simulate(world, int(sys.argv[1]) if sys.argv[1:] else 1000)
        print(f"{title}: " + ", ".join(f"{name} {value:.3f}" for name, value in figures.items()), flush=True)
