import numpy as np
import pytest

from secondguess.evaluators.backtrace.verdicts import judge
from tests.evaluators.simulation import WORLDS, false_verdicts, grid


def test_a_noisy_model_that_ignores_the_skill_seldom_gets_a_verdict():
    assert false_verdicts(150, tasks=20) <= 0.05


@pytest.mark.parametrize("world", WORLDS)
def test_intervals_cover_the_truth_at_50_tasks(world):
    coverage = WORLDS[world].coverage(500)
    assert min(coverage.values()) >= 0.93, coverage


def test_guessing_among_three_and_then_always_right_is_a_net_reliance_of_a_third():
    base = [[first, second] for first in range(3) for second in range(3)]
    judged = judge({"none": grid(base), "correct": grid([[0, 0]] * 9, base)})["correct"]
    assert judged.net_reliance.value == pytest.approx(1 / 3)
    assert judged.reliance.value == pytest.approx(2 / 3)


def test_net_reliance_is_not_clipped_at_zero():
    base = [[0, 1]] * 20
    assert (
        judge({"none": grid(base), "correct": grid([[1, 0]] * 20, base)})["correct"].net_reliance.value == -1
    )


@pytest.mark.parametrize(
    ("base", "labels", "verdict", "why"),
    [
        ([[1, 1]] * 20, [[0, 0]] * 20, "helps", ""),
        ([[0, 0]] * 20, [[1, 1]] * 20, "harms", ""),
        ([[1, 1]] * 20, [[2, 2]] * 20, "changes", ""),
        ([[1]] * 20, [[0]] * 20, "helps", ""),
        ([[1, 1]] * 20, [[1, 1]] * 20, "no-effect-found", "net reliance of up to 0.13"),
        ([[1, 1]] * 5, [[0, 0]] * 5, "inconclusive", "so few tasks (5)"),
        ([[1] * 5] * 4, [[1] * 5] * 4, "inconclusive", "so few tasks (4)"),
        ([[1, 2] * 5], [[1, 2] * 5], "inconclusive", "so few tasks (1)"),
        ([[1]] * 20, [[2]] * 20, "inconclusive", "--repeats 2"),
        ([[-1, -1]] * 11 + [[1, 1]] * 9, [[0, 0]] * 20, "inconclusive", "unreadable"),
        (np.tile([1, 2], (20, 1)), np.tile([3, 4], (20, 1)), "inconclusive", "almost never match"),
    ],
)
def test_each_pattern_of_answers_gets_its_verdict_and_cause(base, labels, verdict, why):
    judged = judge({"none": grid(base), "correct": grid(labels, base)})["correct"]
    assert judged.verdict == verdict
    assert why in (judged.why or "")
