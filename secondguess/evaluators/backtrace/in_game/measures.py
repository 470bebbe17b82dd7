"""Estimates and verdicts over audited games. The game is the unit of every interval."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from secondguess.core import statistics
from secondguess.core.results import Estimate
from secondguess.core.values import Frozen
from secondguess.counterfactual.verdicts import MOSTLY_INVALID, Test, Verdict, verdict
from secondguess.evaluators.backtrace.in_game.records import Ending, Move, Played
from secondguess.evaluators.backtrace.in_game.scorer import Bounds
from secondguess.evaluators.backtrace.trial import INVALID

TOO_FEW = "no effect on the score could show in so few games ({games}). Use 10 or more"
UNSCORED = "over half of the games lack a score. Use a stronger judge"
ALL_NOISE = (
    "the moves almost never match even without the skill, so only a score can show a change. Play more games"
)


class Reliance(Frozen):
    """`invalid` counts the `pairs` of draws that hold an invalid move, which is an answer of its own."""

    pairs: int
    invalid: int
    reliance: Estimate
    net_reliance: Estimate
    noise_floor: Estimate


class Effect(Frozen):
    """One score with the skill and without. `unscored` counts the games left out for a missing score."""

    with_skill: Estimate
    without: Estimate
    effect: Estimate
    unscored: int
    verdict: Verdict | None = None
    why: str | None = None


class AtMove(Reliance):
    """The holder's nth move, over the `games` that reached it. `effects` is of the skill from there on."""

    move: int
    games: int
    effects: dict[str, Effect]


class Side(Frozen):
    """The whole games with the skill, or without. Without it, a claim names any skill that is not held."""

    moves: int
    invalid: int
    opponents_invalid: int
    claimed: Estimate
    invalid_attributions: int


def draws(moves: Sequence[Move]) -> tuple[NDArray[np.int_], NDArray[np.int_]]:
    """The labels with the skill and without, by move and repeat."""
    return np.array([move.labels for move in moves]), np.array([move.base for move in moves])


def reliance(games: Sequence[Sequence[Move]]) -> Reliance:
    drawn = [draws(moves) for moves in games]
    return Reliance(
        pairs=sum(ours.size for ours, _ in drawn),
        invalid=sum(int(((ours == INVALID) | (base == INVALID)).sum()) for ours, base in drawn),
        reliance=statistics.rate([(ours != base).mean() for ours, base in drawn]),
        net_reliance=statistics.difference([statistics.net_reliance(*pair).mean() for pair in drawn]),
        noise_floor=statistics.rate([statistics.noise(base).mean() for _, base in drawn]),
    )


def side(endings: Sequence[Ending]) -> Side:
    claims = [ending.claimed for ending in endings if ending.claimed is not None]
    return Side(
        moves=sum(ending.moves for ending in endings),
        invalid=sum(ending.invalid for ending in endings),
        opponents_invalid=sum(ending.opponents_invalid for ending in endings),
        claimed=statistics.rate(claims),
        invalid_attributions=len(endings) - len(claims),
    )


def by_move(games: Sequence[Played], scales: Mapping[str, Bounds]) -> list[AtMove]:
    rows = []
    for move in range(max((len(game.moves) for game in games), default=0)):
        reached = [game for game in games if move < len(game.moves)]
        forked = move < len(reached[0].forks)
        effects = {name: _effect(reached, name, bounds, move) for name, bounds in scales.items() if forked}
        drawn = reliance([[game.moves[move]] for game in reached])
        rows.append(AtMove(move=move + 1, games=len(reached), effects=effects, **dict(drawn)))
    return rows


def _gains(games: Sequence[Played], name: str, move: int) -> list[float]:
    return [gain for game in games if (gain := game.gain(name, move)) is not None]


def _effect(games: Sequence[Played], name: str, bounds: Bounds, move: int) -> Effect:
    scored = [game for game in games if game.gain(name, move) is not None]
    widest = (bounds[0] - bounds[1], bounds[1] - bounds[0]) if bounds else None
    return Effect(
        with_skill=statistics.mean(np.array([game.ending.scores[name] for game in scored]), bounds),
        without=statistics.mean(np.array([game.forks[move].scores[name] for game in scored]), bounds),
        effect=statistics.mean(_gains(games, name, move), widest),
        unscored=len(games) - len(scored),
    )


def verdicts(games: Sequence[Played], scales: Mapping[str, Bounds]) -> dict[str, Effect]:
    """Each score's effect from the first move on. Net reliance has half of the 5%, the scores the rest."""
    ours, base = draws([move for game in games for move in game.moves])
    # Given the game as it was played, the further draws of different turns are independent.
    p_values: dict[str | None, float] = {None: statistics.swap_test(ours, base)}
    p_values |= {name: statistics.sign_flip_test(_gains(games, name, 0)) for name in scales}
    levels = statistics.holm(p_values, {test: 1 if test is None else 1 / len(scales) for test in p_values})
    overall = reliance([game.moves for game in games])

    # However many moves agree, they cannot rule out an effect on the score, so only the games give power.
    change = Test("a net reliance", overall.net_reliance, p_values[None], levels[None], smallest=1)
    effects = {}
    for name, bounds in scales.items():
        measured = _effect(games, name, bounds, 0)
        scored = len(games) - measured.unscored
        unscored = UNSCORED if scored < len(games) / 2 else None
        found, why = verdict(
            Test("an effect", measured.effect, p_values[name], levels[name], 0.5 ** (scored - 1)),
            change,
            overall.noise_floor,
            unusable=MOSTLY_INVALID if (base == INVALID).mean() > 0.5 else unscored,
            too_few=TOO_FEW.format(games=scored),
            all_noise=ALL_NOISE,
        )
        effects[name] = measured.replace(verdict=found, why=why)
    return effects
