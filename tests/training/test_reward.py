import math

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import softmax

from secondguess.core.errors import InputError
from secondguess.core.observation import Planner, Public
from secondguess.environments.grid.world import GridWorld
from secondguess.environments.world import PERSON
from secondguess.training.reward import choice_reward, reward, settle


class Drinks(Planner):
    """Prior times likelihood: tea 0.5·0.8·0.5 = 0.2, coffee 0.25·0.4·0.5 = 0.05. Water explains nothing."""

    def describe(self, public):
        return "a drink"

    def hypotheses(self, public):
        return ["tea", "coffee", "water"]

    def read(self, public, text):
        return text.lower() if text.lower() in [*self.hypotheses(public), "ink"] else None

    def priors(self, public, hypotheses):
        return [{"tea": 0.5, "coffee": 0.25, "water": 0.25, "ink": 0}[name] for name in hypotheses]

    def likelihoods(self, public, player, hypotheses):
        columns = {"tea": (0.8, 0.5), "coffee": (0.4, 0.5), "water": (0, 0), "ink": (1, 1)}
        return [[columns[name][step] for name in hypotheses] for step in range(len(public.history))]


SEEN = Public("", {}, history=["one", "two"], planner=Drinks())


def test_the_posterior_earns_the_log_of_the_summed_joints_and_all_else_less():
    assert reward(SEEN, PERSON, [("tea", 0.8), ("coffee", 0.2)]) == pytest.approx(math.log(0.25))
    for tea in (0, 0.5, 0.79, 0.81, 1):
        assert reward(SEEN, PERSON, [("tea", tea), ("coffee", 1 - tea)]) < math.log(0.25) - 1e-4


def test_in_the_grid_an_optimiser_finds_the_peak_at_the_posterior_over_the_proposed():
    seen = next(GridWorld().watch(0))
    proposed = seen.planner.hypotheses(seen)[:3]
    joints = np.prod(seen.planner.likelihoods(seen, PERSON, proposed), 0) * seen.planner.priors(
        seen, proposed
    )
    best = minimize(lambda x: -reward(seen, PERSON, zip(proposed, softmax(x), strict=True)), np.zeros(3))
    assert softmax(best.x) == pytest.approx(joints / joints.sum(), abs=1e-3)
    assert -best.fun == pytest.approx(math.log(joints.sum()), abs=1e-4)


def test_duplicates_are_merged_and_so_earn_no_entropy():
    assert reward(SEEN, PERSON, [("tea", 3), ("TEA", 3)]) == pytest.approx(math.log(0.2))


@pytest.mark.parametrize(
    ("ablation", "expected"),
    [
        ("no-prior", 0.25 * math.log(0.4 / 0.25) + 0.75 * math.log(0.2 / 0.75)),
        ("no-entropy", 0.25 * math.log(0.2) + 0.75 * math.log(0.05)),
        ("one-hypothesis", math.log(0.05)),
    ],
)
def test_each_ablation_drops_its_term(ablation, expected):
    assert reward(SEEN, PERSON, [("tea", 1), ("coffee", 3)], ablation) == pytest.approx(expected)


def test_each_impossible_step_and_an_impossible_prior_cost_the_floor():
    assert reward(SEEN, PERSON, [("water", 1)]) == pytest.approx(math.log(0.25 * 1e-12))
    assert reward(SEEN, PERSON, [("ink", 1)]) == pytest.approx(math.log(1e-6))


def test_before_any_action_the_reward_is_the_priors():
    assert reward(Public("", {}, planner=Drinks()), PERSON, [("tea", 1)]) == pytest.approx(math.log(0.5))


@pytest.mark.parametrize(
    "proposal",
    [[], [("tea", 0)], [("tea", 2), ("coffee", -1)], [("tea", math.nan)], [("tea", math.inf)], [("?", 1)]],
)
def test_a_malformed_proposal_has_no_reward(proposal):
    assert reward(SEEN, PERSON, proposal) is None


def test_a_malformed_output_is_below_every_valid_one_of_its_group():
    assert settle([-2, None, -500]) == [-2, -998, -500]
    assert settle([-3, None]) == [-3, -4]
    assert settle([None, None]) == [-1, -1]


def test_a_two_way_choice_earns_its_log_likelihood():
    assert choice_reward(SEEN, PERSON, "coffee") == pytest.approx(math.log(0.2))
    assert choice_reward(SEEN, PERSON, None) is None


def test_a_world_with_no_planner_is_refused():
    with pytest.raises(InputError, match="planner"):
        reward(Public("", {}), PERSON, [("tea", 1)])
