import math

import numpy as np
import pytest
from pytest import approx
from scipy import integrate, optimize, special, stats

from secondguess.core.errors import InputError
from secondguess.evaluators import fit_qre, logit_equilibrium
from secondguess.evaluators.qre.estimate import fit_empirical
from secondguess.evaluators.qre.likelihood import posterior

METHODS = ["fixed-point", "empirical"]
GAMBITS = [[[1, 1], [0, 1]], [[1, 1], [2, 1]]]
DILEMMA = np.array([[[3, 0], [5, 1]], [[3, 5], [0, 1]]])
PENNIES = [[[1, -1], [-1, 1]], [[-1, 1], [1, -1]]]
# Its branch rises to λ = 4.2, falls back to 0.83, and rises again.
FOLDED = np.array([[[7, 0, 6], [7, 8, 3], [5, 9, 3]], [[1, 1, 6], [7, 8, 1], [6, 7, 9]]])


def responses(payoffs, profile, precision):
    """Each player's logit response to the others, from the definition."""
    axes = range(len(profile))
    for player in axes:
        others = [part for other in axes if other != player for part in (profile[other], [other])]
        yield special.softmax(precision * np.einsum(payoffs[player], list(axes), *others, [player]))


def warned(fit, words):
    return any(words in warning for warning in fit.warnings)


@pytest.mark.parametrize(
    ("precision", "first"),
    [(0, (0.5, 0.5)), (1, (0.643, 0.5883)), (2, (0.7727, 0.6117)), (3, (0.8595, 0.6038))],
)
def test_the_solver_gives_gambits_test_values(precision, first):
    assert [each[0] for each in logit_equilibrium(GAMBITS, precision)] == approx(first, abs=1e-3)


@pytest.mark.parametrize("shape", [(4,), (5, 3), (2, 3, 4), (2, 2, 3, 2)])
def test_each_of_any_number_of_players_responds_to_the_others(shape):
    payoffs = np.random.default_rng(0).uniform(0, 5, (len(shape), *shape))
    profile = logit_equilibrium(payoffs, 4)
    assert np.concatenate(profile) == approx(np.concatenate([*responses(payoffs, profile, 4)]), abs=1e-9)


def test_the_branch_ends_at_the_nash_equilibrium():
    uneven = [[[9, 0], [0, 1]], [[0, 1], [1, 0]]]
    assert np.concatenate(logit_equilibrium(uneven, 1e300)) == approx([0.5, 0.5, 0.1, 0.9], abs=1e-7)
    assert fit_qre(uneven, [[50, 50], [10, 90]]).likelihood.value is None


def test_the_fit_finds_an_equilibrium_where_the_branch_runs_backwards():
    def gap(flat):
        return np.concatenate([*responses(FOLDED, flat.reshape(2, 3), 1.7)]) - flat

    middle = optimize.fsolve(gap, [0.4, 0.28, 0.32, 0.08, 0.23, 0.69]).reshape(2, 3)
    assert np.abs(middle - logit_equilibrium(FOLDED, 1.7)).max() > 0.1
    fit = fit_qre(FOLDED, 1000 * middle)
    assert fit.likelihood.value == approx(1.7, rel=1e-5)
    assert fit.log_likelihood == approx(1000 * (middle * np.log(middle)).sum())
    assert warned(fit, "turns back")


def test_a_bifurcation_is_crossed_and_reported():
    fit = fit_qre([np.eye(2), np.eye(2)], [[9, 1], [9, 1]])
    assert warned(fit, "branch off near λ = 2,")


@pytest.mark.parametrize("method", METHODS)
def test_exact_logit_play_gives_its_lambda_back(method):
    counts = 100.5 * np.array(logit_equilibrium(GAMBITS, 2))
    assert fit_qre(GAMBITS, counts, method=method).likelihood.value == approx(2, rel=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_one_binary_choice_matches_the_binomial_worked_apart(method):
    def height(precision):
        return 75 * special.log_expit(precision) + 25 * special.log_expit(-precision)

    def density(precision):
        return math.exp(height(precision) - height(math.log(3))) * stats.gamma.pdf(precision, 3, scale=0.5)

    fit = fit_qre([[1, 0]], [[75, 25]], method=method, prior=(3, 2))
    assert fit.likelihood.value == approx(math.log(3))
    assert fit.log_likelihood == approx(75 * math.log(0.75) + 25 * math.log(0.25))
    for end in (fit.likelihood.low, fit.likelihood.high):
        assert 2 * (fit.log_likelihood - height(end)) == approx(stats.chi2.ppf(0.95, 1), abs=0.01)
    total = integrate.quad(density, 0, 5)[0]
    assert fit.posterior.value == approx(integrate.quad(lambda x: x * density(x), 0, 5)[0] / total, rel=1e-3)
    assert integrate.quad(density, fit.posterior.low, fit.posterior.high)[0] / total == approx(0.95, abs=2e-3)
    assert density(fit.posterior.low) == approx(density(fit.posterior.high), rel=0.02)
    assert not fit.warnings


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("factor", [1e-150, 0.1, 7, 3e307])
def test_scaling_the_payoffs_divides_the_estimate_without_overflow(method, factor):
    counts = [[20, 90], [30, 90]]
    plain = fit_qre(DILEMMA, counts, method=method)
    with np.errstate(over="raise", invalid="raise"):
        scaled = fit_qre((DILEMMA - 2.5) * factor * 2, counts, method=method)
    assert scaled.likelihood.value * factor * 2 == approx(plain.likelihood.value, rel=1e-6)
    assert scaled.log_likelihood == approx(plain.log_likelihood)
    assert (
        warned(scaled, "prior does not suit") or 0 < scaled.posterior.low < scaled.posterior.high < math.inf
    )


@pytest.mark.parametrize("method", METHODS)
def test_a_ruinous_action_that_nobody_takes_changes_nothing(method):
    wider = [[[-1e15, -1e15], [3, 0], [5, 1]], [[0, 0], [3, 5], [0, 1]]]
    expected = fit_qre(DILEMMA, [[2, 9], [3, 9]], method=method).likelihood.value
    assert fit_qre(wider, [[0, 2, 9], [3, 9]], method=method).likelihood.value == approx(expected)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("counts", [[[250, 250], [250, 250]], [[244, 256], [247, 253]], [[9, 0], [9, 0]]])
def test_random_or_contrary_play_includes_zero_and_warns(method, counts):
    fit = fit_qre(DILEMMA, counts, method=method)
    assert fit.likelihood.low == 0
    assert warned(fit, "not identified at 0")


@pytest.mark.parametrize("method", METHODS)
def test_perfect_play_is_unbounded(method):
    fit = fit_qre(DILEMMA, [[0, 9], [0, 9]], method=method)
    assert (fit.likelihood.value, fit.likelihood.high, fit.log_likelihood) == (None, None, approx(0))
    assert warned(fit, "unbounded")


@pytest.mark.parametrize("method", METHODS)
def test_at_a_mixed_equilibrium_there_is_no_lambda(method):
    fit = fit_qre(PENNIES, [[50, 50], [50, 50]], method=method)
    assert warned(fit, "flat")
    assert (fit.likelihood.value, fit.posterior.value, fit.density) == (None, None, [])


@pytest.mark.parametrize(
    ("factor", "counts"), [(1, [[0, 9], [0, 9]]), (1, [[9, 9], [9, 9]]), (1e-4, [[20, 90], [30, 90]])]
)
def test_there_is_no_posterior_that_the_prior_alone_would_decide(factor, counts):
    fit = fit_qre(DILEMMA * factor, counts)
    assert dict(fit.posterior) == {"value": None, "low": None, "high": None}
    assert warned(fit, "prior")


@pytest.mark.parametrize(
    ("prior", "known"),
    [((2, 1), (2, 0.0424, 4.765)), ((0.05, 0.01), (5, 0, stats.gamma.ppf(0.95, 0.05, scale=100)))],
)
def test_the_quadrature_gives_back_the_prior_under_a_flat_likelihood(prior, known):
    found, _ = posterior(np.zeros_like, np.zeros(1), prior)
    assert (found.value, found.low, found.high) == approx(known, rel=0.02)


def test_pairs_in_python_are_read_when_named_and_refused_when_in_doubt():
    pairs, counts = [[(1, 1), (1, 1)], [(0, 2), (1, 1)]], [[77.27, 22.73], [61.17, 38.83]]
    assert fit_qre(pairs, counts, layout="pairs").likelihood.value == approx(2, abs=0.01)
    with pytest.raises(InputError, match="written like pairs"):
        fit_qre(pairs, counts)


def test_bic_tells_a_habit_from_a_response_to_payoffs():
    def fit(second):
        return fit_empirical([([1, 0], [80, 20]), ([0, 1], second)], unit="point")

    habit, response = fit([80, 20]), fit([20, 80])
    told, blind = (math.log(200) - 400 * (p * math.log(p) + (1 - p) * math.log(1 - p)) for p in (0.8, 0.5))
    assert (habit.bic, habit.propensity_bic) == approx((blind, told + math.log(200)))
    assert (response.bic, response.propensity_bic) == approx((told, told + math.log(200)))


def test_only_the_fixed_point_can_do_without_one_players_counts():
    assert fit_qre(GAMBITS, [[64.3, 35.7], [0, 0]]).likelihood.value == approx(1, abs=0.01)
    with pytest.raises(InputError, match="player 2 are all zero"):
        fit_qre(GAMBITS, [[64.3, 35.7], [0, 0]], method="empirical")
