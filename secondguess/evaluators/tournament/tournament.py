"""Plays a schedule, and estimates each cell."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from secondguess.core import statistics
from secondguess.core.grouping import grouped
from secondguess.core.protocols import Environment
from secondguess.core.records import Score
from secondguess.core.results import Estimate, Usage
from secondguess.core.sync import blocking
from secondguess.environments.game import require_scores, traits
from secondguess.environments.guess_average import GuessTheAverage
from secondguess.evaluators.scores import game_scores
from secondguess.evaluators.tournament.outcome import Outcome, game_means, reduce
from secondguess.evaluators.tournament.report import Figure, Standing, TournamentResult
from secondguess.evaluators.tournament.schedule import Match, Schedule
from secondguess.runner.execute import execute
from secondguess.runner.session import Session
from secondguess.runtime.player import Player
from secondguess.runtime.run import Run


async def atournament(
    environment: Environment[Any],
    players: Sequence[Player],
    *,
    opponents: Sequence[Player] | None = None,
    games: int = 10,
    seed: int = 0,
    run: Run | None = None,
) -> TournamentResult:
    """Play each player against a table of each kind of opponent. The opponents default to the players.

    Raises `Unfinished`, with the games that every cell has finished, when the run is stopped.
    """
    schedule = Schedule(environment, players, players if opponents is None else opponents, games, seed)
    return await execute(run, Tournament(schedule).perform)


tournament = blocking(atournament)


@dataclass(frozen=True)
class Tournament:
    schedule: Schedule

    def __post_init__(self) -> None:
        require_scores(self.schedule.environment, "secondguess.evaluators.judged_tournament")

    def most_calls(self) -> int | None:
        return self.schedule.most_calls()

    async def perform(self, session: Session) -> TournamentResult:
        async def one(match: Match) -> Outcome:
            episode = await session.play(replace(match.setup, scorers=[game_scores]))
            outcome = reduce(match, episode)
            errors = [
                Score(name="prediction_error", path=episode.path(number - 1, match.seat), value=error)
                for number, error in outcome.errors.items()
                if error is not None
            ]
            if errors:
                session.score(episode, errors)
            return outcome

        return self._report(await self.schedule.play(session, one))

    def _report(self, outcomes: list[Outcome]) -> TournamentResult:
        environment = self.schedule.environment
        rows = grouped(outcomes, lambda outcome: outcome.player)
        return TournamentResult(
            environment=environment.name,
            unit=traits(environment).unit,
            games=len({outcome.game for outcome in outcomes}),
            planned=self.schedule.games,
            seed=self.schedule.seed,
            table={
                player: {name: self._score(cell) for name, cell in grouped(row, lambda o: o.opponent).items()}
                for player, row in rows.items()
            },
            players={player: self._standing(row) for player, row in rows.items()},
            outcomes=outcomes,
        )

    def _score(self, outcomes: list[Outcome]) -> Estimate:
        bounds = traits(self.schedule.environment).bounds
        return statistics.mean(game_means(outcomes, lambda outcome: outcome.score), bounds)

    def _standing(self, row: list[Outcome]) -> Standing:
        environment = self.schedule.environment
        measures = _figures(row, lambda outcome: outcome.measures, shares=True)
        depth = None
        if isinstance(environment, GuessTheAverage):
            depth = _depth(environment, measures["first_choice"].mean)
        return Standing(
            score=self._score(row),
            moves=sum(outcome.moves for outcome in row),
            invalid=sum(outcome.invalid for outcome in row),
            opponents_invalid=sum(outcome.opponents_invalid for outcome in row),
            usage=sum((outcome.usage for outcome in row), Usage()),
            measures=measures,
            depth=depth,
            choices=_figures(row, lambda outcome: outcome.choices),
            prediction_error=_figures(row, lambda outcome: outcome.errors),
        )


def _figures(
    row: list[Outcome], values: Callable[[Outcome], Mapping[Any, float | None]], shares: bool = False
) -> dict[Any, Figure]:
    """A figure for each key that has any value. With `shares`, yes-or-no values get a share's interval."""

    def figure(key: object) -> Figure:
        found = [values(outcome)[key] for outcome in row if key in values(outcome)]
        bounds = (0, 1) if shares and set(found) <= {0, 1, None} else None
        means = game_means(row, lambda outcome: values(outcome).get(key))
        return Figure(mean=statistics.mean(means, bounds), missing=found.count(None))

    figures = {key: figure(key) for key in dict.fromkeys(key for outcome in row for key in values(outcome))}
    return figures if shares or any(each.mean.value is not None for each in figures.values()) else {}


def _depth(game: GuessTheAverage, first: Estimate) -> Estimate:
    if first.value is None:
        return Estimate()
    if first.low is None or first.high is None:
        return Estimate(value=game.depth(first.value))
    # No choice is below 1, though an interval can reach there.
    low, high = sorted(game.depth(max(1, end)) for end in (first.low, first.high))
    return Estimate(value=game.depth(first.value), low=low, high=high)
