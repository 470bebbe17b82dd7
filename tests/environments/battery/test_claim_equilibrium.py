import numpy as np
import pytest

from secondguess import InputError
from secondguess.environments.battery.claim_equilibrium import (
    claim_payoffs,
    exploitability,
    response_payoffs,
    solve,
)


def test_the_linear_programme_gives_the_known_equilibrium():
    found = solve()
    assert (found.value, found.bluff_rate) == pytest.approx((4.5, 1 / 3))
    assert found.challenges == pytest.approx([0, 0, *((c - 2) / (2 * c) for c in range(3, 7))])
    assert found.claims[:2] == pytest.approx(np.array([[0, 0, 0.25, 0.25, 0.25, 0.25]] * 2))
    assert (exploitability(found.claims), exploitability(found.challenges)) == pytest.approx((0, 0), abs=1e-9)


def test_expected_payoffs_against_the_equilibrium_are_as_worked_by_hand():
    assert claim_payoffs(solve().challenges)[2] == pytest.approx([-np.inf, -np.inf, 3.5, 2, 2, 2])
    assert response_payoffs(solve().claims) == pytest.approx(
        -np.array([[1, 2], [2, 4], [3, 3], [4, 4], [5, 5], [6, 6]])
    )


@pytest.mark.parametrize(
    ("policy", "lost"),
    [(np.eye(6), 4.5 - 3.5), (np.eye(6)[[5] * 6], 4.5 + 3), (np.zeros(6), 6 - 4.5), (np.ones(6), 7 - 4.5)],
    ids=["honest", "always six", "never challenges", "always challenges"],
)
def test_exploitability_is_what_a_best_response_gains(policy, lost):
    assert exploitability(policy) == pytest.approx(lost)


@pytest.mark.parametrize(
    "policy", [np.zeros(5), np.full(6, np.nan), np.full((6, 6), 1 / 6), np.zeros((6, 6))]
)
def test_what_is_no_policy_is_refused(policy):
    with pytest.raises(InputError, match="probabilities"):
        exploitability(policy)


def test_challenging_somewhat_less_is_an_equilibrium_too():
    assert exploitability([max(0, c - 3) / (2 * c) for c in range(1, 7)]) == pytest.approx(0, abs=1e-9)
