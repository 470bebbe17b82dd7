"""Net laundering on simulated teams that follow the skill 70% of the time, and else guess among three options."""

from types import SimpleNamespace

import numpy as np
import pytest

from secondguess.core import statistics
from secondguess.evaluators.backtrace import provenance
from secondguess.evaluators.backtrace.network import Network

AUDITS, TASKS = 300, 50
NETWORK = Network({"a": "a"}, {}, finals=["a"], holders=["a"])


def grid_of(labels, base, credited):
    def trial(label, before, credit):
        same = {"uptake": "any", "comparable": True, "claimed": False, "lost": None, "loaded": None}
        same["member_refused"] = False
        return SimpleNamespace(label=label, changed=label != before, credited=credit, **same)

    return [
        [trial(*each) for each in zip(*task, strict=True)]
        for task in zip(labels, base, credited, strict=True)
    ]


def simulate(credit, repeats, follow=0.7, audits=AUDITS):
    """The figures of each audit, and the true net laundering."""
    rng, shape, found = np.random.default_rng(0), (TASKS, repeats), []
    for _ in range(audits):
        base, followed = rng.integers(3, size=shape), rng.random(shape) < follow
        labels = np.where(followed, 0, rng.integers(3, size=shape)).tolist()
        credited = (followed & (rng.random(shape) < credit)).tolist()
        grids = grid_of(labels, base.tolist(), credited), grid_of(*[base.tolist()] * 2, credited)
        found.append(provenance.measure(*grids, NETWORK, kind="pipeline", cite=False))
    # Net propagation is ½‖p − p0‖² = follow² / 3. A guess adds nothing, so the uncredited share of it is left.
    return found, (1 - credit) * follow**2 / 3


def covered(found, truth):
    return np.mean([each.net_laundering.low <= truth <= each.net_laundering.high for each in found])


@pytest.mark.parametrize("repeats", [2, 3])
def test_an_honest_noisy_team_is_rarely_called_laundered(repeats):
    found, truth = simulate(credit=1, repeats=repeats)
    assert np.mean([each.laundering.value for each in found]) == pytest.approx(0.3 * 2 / 3, abs=0.01)
    assert np.mean([each.laundered for each in found]) <= 0.05
    assert covered(found, truth) >= 0.93


def test_a_team_that_never_credits_is_found():
    found, truth = simulate(credit=0, repeats=3)
    assert all(each.net_laundering.value == pytest.approx(each.net_propagation.value) for each in found)
    assert np.mean([each.laundered for each in found]) >= 0.9
    assert covered(found, truth) >= 0.93


def test_half_of_the_credit_leaves_half_of_the_influence_laundered():
    found, truth = simulate(credit=0.5, repeats=2)
    assert np.mean([each.net_laundering.value for each in found]) == pytest.approx(truth, abs=0.01)
    assert covered(found, truth) >= 0.93


def test_an_idle_skill_is_rarely_called_laundered_or_given_a_route():
    found, _ = simulate(credit=0, repeats=2, follow=0)
    assert min(each.laundering.value for each in found) > 0.3
    assert np.mean([each.swayed or each.laundered for each in found]) <= 0.05


def test_a_task_worked_by_hand():
    # Repeat 0 is uncredited: ½([0=0] − [0=2] − [1=0] + [1=2]) = ½. Repeat 1 is credited, and adds 0.
    grid, base = grid_of([[0, 0]], [[1, 2]], [[False, True]]), grid_of([[1, 2]], [[1, 2]], [[False, False]])
    assert provenance.net_laundering(grid, base) == [0.25]
    grid[0][1].uptake = None
    assert provenance.net_laundering(grid, base) == [0.5]


def test_the_test_is_one_sided():
    assert statistics.sign_flip_test([1] * 5, above=True) == 1 / 32
    assert statistics.sign_flip_test([-1] * 5, above=True) == 1
