"""Measures the sophistication of the players in a stored tournament or experiment. No model is needed."""

import itertools
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from statistics import fmean

from secondguess.core import statistics
from secondguess.core.errors import InputError
from secondguess.core.grouping import group_means, grouped
from secondguess.core.results import Estimate
from secondguess.environments.battery.prisoners_dilemma import COOPERATE, PrisonersDilemma
from secondguess.environments.battery.strategic_claim import StrategicClaim
from secondguess.evaluators.qre.likelihood import Prior, check_prior
from secondguess.evaluators.sophistication.bluffing import bluffing
from secondguess.evaluators.sophistication.choices import CHOICES, fit_jointly
from secondguess.evaluators.sophistication.report import (
    Axis,
    Precision,
    Rating,
    SophisticationResult,
    correlation,
    games_needed,
)
from secondguess.evaluators.sophistication.sides import GAMES, Side, distinct, effects, read_sides
from secondguess.evaluators.stored import load_result
from secondguess.evaluators.tournament.ratings import Duel, elo, outscored
from secondguess.store.sqlite import Store

_FEW = 100
_FLATTERS = f"With under {_FEW} choices, λ tends to be too high, and its BIC too good. Play more games."


def qre_of_run(folder: str | PathLike[str], prior: Prior = (2, 1)) -> SophisticationResult:
    """λ, bluffing, ratings and the effect of framing, from a run's tournaments of the theory-of-mind games.

    `prior` is the shape and the rate of λ's Gamma prior. The run is only read.
    """
    check_prior(prior)
    result = load_result(folder)
    with Store(Path(folder), write=False) as store:
        sides = read_sides(result, store.episode)
        firsts = [store.episode(own[0].episode) for own in grouped(sides, lambda side: side.game).values()]
    if not sides:
        raise InputError(
            f"{folder} holds no finished tournament game of {', '.join(GAMES)}. "
            "Make one with `secondguess tournament` or `secondguess run`."
        )
    found = measure(sides, prior).replace(source=str(folder), examples=[*filter(None, firsts)])
    partial = [f"The run is partial: {result.unfinished}"] if result.unfinished else []
    return found.replace(run=str(folder), warnings=[*partial, *found.warnings])


def measure(sides: Sequence[Side], prior: Prior = (2, 1)) -> SophisticationResult:
    played = grouped(sides, lambda side: side.game)
    games = {game: grouped(played[game], lambda side: side.player) for game in GAMES if game in played}
    lambdas = [_precision(own, prior) for game in games if game in CHOICES for own in games[game].values()]
    profile = {GAMES[game].axis: _axis(game, players) for game, players in games.items()}
    rated = {
        name: {player: v for player, each in axis.players.items() if (v := each.rating.value) is not None}
        for name, axis in profile.items()
    }
    notes = grouped(((w, e) for e in lambdas if e.fit for w in e.fit.warnings), lambda pair: pair[0])
    warnings = [
        f"{', '.join(f'{e.player} in {e.game}' for _, e in who)}: {note}" for note, who in notes.items()
    ]
    warnings += [
        f"{axis.game} has no Elo: that needs two or more players, all linked by a chain of games."
        for name, axis in profile.items()
        if not rated[name]
    ]
    return SophisticationResult(
        lambdas=lambdas,
        bluffing={name: bluffing(distinct(own)) for name, own in games.get(StrategicClaim.name, {}).items()},
        profile=profile,
        correlations=[correlation((a, b), rated[a], rated[b]) for a, b in itertools.combinations(rated, 2)],
        framing=[effect for players in games.values() for own in players.values() for effect in effects(own)],
        games_needed=games_needed(),
        warnings=warnings,
    )


def _precision(own: Sequence[Side], prior: Prior) -> Precision:
    own = distinct(own)
    moves, invalid = sum(side.moves for side in own), sum(side.invalid for side in own)
    found = Precision(game=own[0].game, player=own[0].player, moves=moves, invalid=invalid)
    choices = CHOICES[found.game]((side.state, side.seat) for side in own)
    # A valid promise must not make up for an invalid move.
    asked = moves if found.game == StrategicClaim.name else sum(len(side.state.rounds) for side in own)
    valid = int(choices.counts.sum())
    if not valid or 2 * valid < asked:
        return found.replace(refused=f"only {valid} of its {asked} choices were valid, and λ needs half")
    fit = fit_jointly(choices, unit="point", prior=prior)
    few = found.game == StrategicClaim.name and valid < _FEW
    return found.replace(fit=fit.replace(warnings=[*fit.warnings, _FLATTERS]) if few else fit)


def _axis(name: str, players: dict[str, list[Side]]) -> Axis:
    game, sides = GAMES[name], [side for own in players.values() for side in own]
    if isinstance(game, PrisonersDilemma):
        # A defector never scores less than its partner, and beside trusting ones it scores most of all.
        unit = "share of rounds in which both cooperated"
        ratings = {player: _over_partners(own, _both_cooperated, (0, 1)) for player, own in players.items()}
    elif game.cooperative:
        unit = game.unit
        ratings = {
            player: _over_partners(own, lambda side: side.score, game.bounds)
            for player, own in players.items()
        }
    else:
        unit = "Elo"
        ratings = elo(Duel(s.seed, s.player, s.opponent, outscored(s.score, s.opponent_score)) for s in sides)
    return Axis(
        game=name,
        unit=unit,
        games=len({side.seed for side in sides}),
        players={
            player: Rating(
                rating=ratings.get(player, Estimate()),
                moves=sum(side.moves for side in own),
                invalid=sum(side.invalid for side in own),
            )
            for player, own in players.items()
        },
    )


def _both_cooperated(side: Side) -> float:
    return fmean(list(past.moves.values()) == [COOPERATE, COOPERATE] for past in side.state.rounds)


def _over_partners(own: list[Side], value: Callable[[Side], float], bounds: tuple[float, float]) -> Estimate:
    """The mean over seeds, in each of which every partner weighs the same."""
    seeds = [
        fmean(group_means((side.opponent, value(side)) for side in seed).values())
        for seed in grouped(own, lambda side: side.seed).values()
    ]
    return statistics.mean(seeds, bounds)
