import math
import random

import numpy as np
import pytest

from secondguess import InputError, Observation, play
from secondguess.environments import (
    AlwaysDefect,
    Equilibrium,
    Hinter,
    Logit,
    Midpoint,
    PrisonersDilemma,
    RandomBluffer,
    SameWord,
    StrategicClaim,
    TextDixit,
    TitForTat,
)
from secondguess.environments.battery.claim_equilibrium import exploitability

CLAIM, DILEMMA = StrategicClaim(rounds=1), PrisonersDilemma()


def draws(player, game, count=500, **changes):
    state, rng = game.start(["A", "B"], 0).replace(**changes), random.Random(0)
    seat = game.movers(state)[0]
    seen = Observation(seat, game.public(state), game.private(state, seat), game.action(state, seat))
    return [seen.action.read(player.move(seen, rng)) for _ in range(count)]


@pytest.mark.parametrize(
    ("player", "game", "changes", "move", "share"),
    [
        (Equilibrium(), CLAIM, {"claim": 6}, "challenge", 1 / 3),
        (Equilibrium(), DILEMMA, {"promises": {}}, "defect", 1),
        (Logit(lam=0), CLAIM, {"values": (5,)}, 5, 0.5),
        (Logit(lam=0.2), CLAIM, {"values": (5,)}, 5, 1 / (1 + math.exp(-0.2 * (6.5 - 2)))),
        (Logit(lam=1e308), CLAIM, {"values": (3,)}, 3, 1),
        (Logit(opponent="trusting"), CLAIM, {"values": (5,)}, 6, 1 / (1 + math.exp(-1))),
        (Logit(), CLAIM, {"claim": 2}, "accept", 1 / (1 + math.exp(-2))),
        (Logit(opponent="uniform"), DILEMMA, {"promises": {}}, "defect", 1 / (1 + math.exp(-1.5))),
    ],
)
def test_moves_have_the_probabilities_worked_by_hand(player, game, changes, move, share):
    assert draws(player, game, **changes).count(move) / 500 == pytest.approx(share, abs=0.05)


@pytest.mark.parametrize(("player", "least", "most"), [(Equilibrium(), 0, 0.15), (RandomBluffer(), 1.3, 1.8)])
def test_bluffing_at_random_has_the_same_rate_but_is_exploitable(player, least, most):
    claims = (
        np.array([np.bincount(draws(player, CLAIM, values=(v,)), minlength=7)[1:] for v in range(1, 7)]) / 500
    )
    assert 1 - np.trace(claims) / 6 == pytest.approx(1 / 3, abs=0.04)
    assert least <= exploitability(claims) <= most


@pytest.mark.parametrize("framing", ["story", "minimal"])
def test_tit_for_tat_is_fooled_once(framing):
    result = play(
        PrisonersDilemma(min_rounds=4, max_rounds=4, framing=framing), [TitForTat(), AlwaysDefect()]
    )
    assert result.scores == {"tit-for-tat": 3 / 4, "always-defect": 2}


@pytest.mark.parametrize(("game", "player"), [(SameWord(), Midpoint), (TextDixit(rounds=2), Hinter)])
def test_twins_cooperate_perfectly(game, player):
    assert play(game, [player("a"), player("b")]).scores == {"a": 1, "b": 1}


def test_a_wrong_game_or_option_is_refused():
    with pytest.raises(InputError, match="plays only strategic-claim"):
        play(DILEMMA, [RandomBluffer(), Logit()])
    with pytest.raises(InputError, match="lam must be"):
        Logit(lam=-1)
    with pytest.raises(InputError, match="opponent must be"):
        Logit(opponent="kind")
