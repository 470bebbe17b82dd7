import numpy as np
import pytest

from secondguess.core import statistics
from secondguess.evaluators.backtrace import verdicts
from secondguess.evaluators.backtrace.power import smallest_effect
from secondguess.evaluators.backtrace.trial import Trial, grids


def trials(condition, answers, base):
    blank = {"episode": "", "answer": "", "claims": None, "claimed": None, "comparable": True}
    for (task, repeat), right in np.ndenumerate(answers):
        gain = None if condition == "none" else right - base[task, repeat]
        yield Trial(
            task=str(task), repeat=repeat, condition=condition, label=right, score=right, gain=gain, **blank
        )


@pytest.mark.parametrize("slip", [0, 0.1])
@pytest.mark.parametrize("metric", ["utility", "net"])
def test_the_real_audit_finds_the_smallest_effect_four_times_in_five(metric, slip, monkeypatch):
    effect = smallest_effect(metric, 30, 2, slip, scored=True, correct=True, others=1)
    share = effect / (1 - 2 * slip) ** (1 if metric == "utility" else 2)
    found, holm, rng = [], statistics.holm, np.random.default_rng(1)

    def watched(p_values, weights):
        levels = holm(p_values, weights)
        found.append(p_values["correct", metric] <= levels["correct", metric])
        return levels

    monkeypatch.setattr(statistics, "holm", watched)
    for _ in range(200):
        base, other, slips = (rng.random((3, 30, 2)) < slip).astype(int)
        answers = {"none": base, "correct": slips ^ (rng.random((30, 1)) < share), "irrelevant": other}
        verdicts.judge(grids([t for name, each in answers.items() for t in trials(name, each, base)]))
    assert np.mean(found) == pytest.approx(0.8, abs=0.08)
