"""A player's valid moves in the two games that have a λ, counted by situation."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy.special import xlogy

from secondguess.core.statistics import Floats
from secondguess.environments.battery.claim_equilibrium import LEGAL, TOP, VALUES, claim_payoffs, payoff
from secondguess.environments.battery.prisoners_dilemma import (
    COOPERATE,
    DEFECT,
    MOVES,
    PAYOFFS,
    DilemmaState,
    PrisonersDilemma,
)
from secondguess.environments.battery.strategic_claim import ClaimState, StrategicClaim
from secondguess.evaluators.sophistication.joint import Choices


def claim_counts(games: Iterable[tuple[ClaimState, str]]) -> tuple[Floats, Floats]:
    """`claims[side, value - 1, claim - 1]` and `responses[side, claim - 1, challenged]`.

    Each game comes with the player's seat. Side 0 is the player, and side 1 its opponents.
    """
    claims, responses = np.zeros((2, TOP, TOP)), np.zeros((2, TOP, 2))
    for state, seat in games:
        for past in state.rounds:
            if past.claim is not None:
                claims[int(past.claimant != seat), past.value - 1, past.claim - 1] += 1
                if past.challenged is not None:
                    responses[int(past.challenger != seat), past.claim - 1, int(past.challenged)] += 1
    return claims, responses


def claim_choices(games: Iterable[tuple[ClaimState, str]]) -> Choices:
    """A situation for each value seen, then for each claim faced.

    The rates are how often the opponents challenge each claim, then how often each claim of theirs is a bluff.
    """
    (claims, faced), (responses, met) = claim_counts(games)
    base, counts = np.full((2 * TOP, TOP), -np.inf), np.zeros((2 * TOP, TOP))
    slopes = np.zeros((2 * TOP, TOP, 2 * TOP))
    base[:TOP], counts[:TOP], counts[TOP:, :2] = claim_payoffs(np.zeros(TOP)), claims, responses
    for at, claim in enumerate(VALUES):
        slopes[:claim, at, at] = [payoff(value, claim, True) - claim for value in VALUES[:claim]]
        base[TOP + at, :2] = -payoff(claim, claim, False), -payoff(claim, claim, True)
        # A claim of 1 cannot be a bluff, and this is 0.
        slopes[TOP + at, 1, TOP + at] = payoff(claim, claim, True) - payoff(1, claim, True)
    bluffs = np.column_stack([np.triu(faced, 1).sum(0), faced.diagonal()])
    habits = [*(row[legal] for row, legal in zip(claims, LEGAL, strict=True)), *responses]
    seen = np.vstack([met[:, ::-1], bluffs])
    return Choices(base, slopes, counts, seen, habits, _two_rates_bic(claims, responses))


def _two_rates_bic(claims: Floats, responses: Floats) -> float:
    """Of a player with one rate of challenges, and one of bluffs, which go to any higher claim alike."""
    bluffs = np.triu(claims, 1).sum(1)[:-1]
    rates = np.array([[bluffs.sum(), claims.diagonal()[:-1].sum()], responses.sum(0)])
    height = xlogy(rates, rates / rates.sum(1, keepdims=True).clip(1)).sum()
    height -= bluffs @ np.log(np.arange(TOP - 1, 0, -1))
    return float(len(rates) * np.log(max(claims.sum() + responses.sum(), 1)) - 2 * height)


def dilemma_choices(games: Iterable[tuple[DilemmaState, str]]) -> Choices:
    """A situation for each promise heard, or none. The rates are how often the opponents then cooperate."""
    heard = [*MOVES, None]
    own, theirs = np.zeros((2, len(heard), len(MOVES)))
    for state, seat in games:
        other = state.other(seat)
        for past in state.rounds:
            row = heard.index(past.promises[other].intent if other in past.promises else None)
            for who, counts in ((seat, own), (other, theirs)):
                if who in past.moves:
                    counts[row, MOVES.index(past.moves[who])] += 1
    kind, harsh = (np.array([PAYOFFS[move, met] for move in MOVES], float) for met in (COOPERATE, DEFECT))
    slopes = np.einsum("sk,a->sak", np.eye(len(heard)), kind - harsh)
    return Choices(np.tile(harsh, (len(heard), 1)), slopes, own, theirs, [own.sum(0)])


CHOICES: dict[str, Callable[..., Choices]] = {
    StrategicClaim.name: claim_choices,
    PrisonersDilemma.name: dilemma_choices,
}
