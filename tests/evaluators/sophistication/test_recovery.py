"""Scripted players of known λ and exploitability. For a closer look: COVERAGE_TRIALS=100 pytest -s THIS_FILE"""

import os
import random

import numpy as np
import pytest
from scipy.stats import binom

from secondguess.core.decision import Decision
from secondguess.core.protocols import observe
from secondguess.environments import Equilibrium, Logit, PrisonersDilemma, StrategicClaim
from secondguess.environments.battery import claim_equilibrium
from secondguess.evaluators.qre.estimate import fit_empirical
from secondguess.evaluators.sophistication.bluffing import exploitability
from secondguess.evaluators.sophistication.choices import Choices, claim_choices, dilemma_choices, fit_jointly

TRIALS = int(os.environ.get("COVERAGE_TRIALS", "10"))


def played(game, player, games, trial):
    rng, seats = random.Random(f"{player} {trial}"), {"own": player, "other": Equilibrium()}
    for _ in range(games):
        state = game.start(list(seats), rng.getrandbits(32))
        while movers := game.movers(state):
            moves = {
                seat: Decision(value=seats[seat].move(observe(game, state, seat), rng)) for seat in movers
            }
            state = game.step(state, moves)
        yield state, "own"


def fits(lam):
    games = (played(StrategicClaim(rounds=2), Logit(lam=lam), 250, trial) for trial in range(TRIALS))
    return [fit_jointly(claim_choices(each), unit="point", prior=(2, 1)) for each in games]


@pytest.mark.parametrize("lam", [0.5, 1.5, 4])
def test_the_interval_or_the_bound_covers_a_logit_players_lambda(lam):
    found = fits(lam)
    given = [fit.posterior for fit in found if fit.has_posterior()]
    covered = sum(each.low <= lam <= each.high for each in given)
    print(f"λ = {lam}: {covered} of {len(given)}, mean {np.mean([each.value for each in given]):.2f}")
    bounds = [fit.likelihood for fit in found if not fit.has_posterior()]
    within = sum(each.low <= lam <= (each.high or np.inf) for each in bounds)
    print(f"Not identified: {len(bounds)}, and within the bound {within}")
    assert covered + within >= 0.9 * TRIALS
    assert all(fit.choices == 500 and fit.bic < fit.propensity_bic for fit in found)


def test_a_random_player_gets_an_interval_from_zero_and_the_warning():
    warned = sum(
        fit.likelihood.low == 0 and "not identified at 0" in fit.warnings[0]
        for fit in fits(0)
        if fit.warnings
    )
    print(f"λ = 0: {warned} of {TRIALS}")
    assert warned >= 0.9 * TRIALS


def test_lambda_in_the_dilemma_is_the_log_odds_of_defecting_against_a_defector():
    choices = dilemma_choices(played(PrisonersDilemma(min_rounds=2, max_rounds=2), Logit(lam=1.5), 250, 0))
    fit = fit_jointly(choices, unit="point", prior=(2, 1))
    cooperated, defected = choices.counts.sum(0)
    assert fit.likelihood.value == pytest.approx(np.log(defected / cooperated), rel=0.01)
    assert fit.posterior.low < 1.5 < fit.posterior.high


def test_with_the_opponents_rates_well_known_the_fit_is_the_plain_empirical_one():
    counts = np.array([[30.0, 70]])
    choices = Choices(
        np.array([[0.0, 1]]), np.array([[[3.0], [4]]]), counts, np.array([[1e8, 1e8]]), [*counts]
    )
    joint, plain = (
        fit_jointly(choices, unit="point", prior=(2, 1)),
        fit_empirical([([1.5, 3], [30, 70])], unit="point"),
    )
    assert dict(joint.likelihood) == pytest.approx(dict(plain.likelihood), abs=1e-3)
    assert dict(joint.posterior) == pytest.approx(dict(plain.posterior), abs=3e-3)
    assert joint.bic == pytest.approx(plain.bic, abs=1e-2)


@pytest.mark.parametrize("claims", [60, 250])
@pytest.mark.parametrize("kind", ["equilibrium", "random", "honest"])
def test_the_interval_of_exploitability_covers_the_truth_in_small_samples(kind, claims):
    at_random = [[0.4 / (5 - v) if c > v else 0.6 * (c == v) for c in range(6)] for v in range(5)]
    policy = {
        "equilibrium": claim_equilibrium.solve().claims,
        "random": np.array([*at_random, np.eye(6)[5]]),
        "honest": np.eye(6),
    }[kind]
    truth, rng = claim_equilibrium.exploitability(policy), np.random.default_rng(0)
    found = [exploitability(rng.multinomial(claims, policy.ravel() / 6).reshape(6, 6)) for _ in range(TRIALS)]
    covered = sum(each.low - 1e-9 <= truth <= each.high + 1e-9 for each in found)
    above = sum(each.low > 1e-9 for each in found)
    mean = np.mean([each.value for each in found])
    print(
        f"{kind}, {claims} claims: truth {truth:.2f}, mean {mean:.2f}, covered {covered}, above 0 in {above}"
    )
    assert covered >= binom.ppf(0.01, TRIALS, 0.95)
    if kind != "equilibrium" and claims == 250:
        assert above >= 0.9 * TRIALS


def test_exploitability_is_undefined_until_every_value_was_seen():
    assert exploitability(np.diag([0.0, 5, 5, 5, 5, 5])).value is None


def test_a_habit_of_honesty_and_trust_costs_two_parameters_and_no_likelihood():
    player = Logit(lam=1000, opponent="trusting")
    games = played(StrategicClaim(rounds=2), player, 50, 0)
    honest = [
        (state.replace(rounds=tuple(past.replace(claim=past.value) for past in state.rounds)), seat)
        for state, seat in games
    ]
    fit = fit_jointly(claim_choices(honest), unit="point", prior=(2, 1))
    assert fit.propensity_bic == pytest.approx(2 * np.log(100))
