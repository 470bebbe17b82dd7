"""Schedules who meets whom, from which seat and on which seed, plays the games, and estimates each cell."""

import random
from collections import Counter
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from secondguess.agents.catalogue import Alias, free_name
from secondguess.core import statistics
from secondguess.core.errors import InputError
from secondguess.core.grouping import group_means, grouped
from secondguess.core.protocols import Environment, seat_names
from secondguess.core.records import Episode, Score, Turn
from secondguess.core.results import Estimate, Usage
from secondguess.core.sync import blocking, together
from secondguess.environments.catalogue import checked
from secondguess.environments.game import Game, require_scores, traits
from secondguess.environments.guess_average import GuessTheAverage
from secondguess.evaluators.plan import (
    check_games,
    check_players,
    episode_calls,
    game_measures,
    game_scores,
    game_seed,
    invalid_moves,
    opponents_invalid,
    refused_moves,
    total,
)
from secondguess.evaluators.tournament.ratings import Duel, elo, outscored
from secondguess.evaluators.tournament.report import (
    MIXED,
    Figure,
    OtherSeat,
    Outcome,
    Standing,
    TournamentResult,
    compare_players,
)
from secondguess.runner.execute import execute
from secondguess.runner.loop import Setup, seat
from secondguess.runner.session import Session
from secondguess.runtime.player import Player
from secondguess.runtime.run import Run

T = TypeVar("T")


@dataclass(frozen=True)
class Match:
    """One episode of a cell. `seat` is the focal player's, and `rated` names each seat's player for ratings."""

    player: str
    opponent: str
    game: int
    seat: str
    setup: Setup
    rated: Mapping[str, str]


@dataclass(frozen=True)
class Schedule:
    """Every cell has the same seeds, and the focal player's seat rotates."""

    environment: Environment[Any]
    players: Sequence[Player]
    opponents: Sequence[Player]
    games: int
    seed: int

    def __post_init__(self) -> None:
        checked(self.environment)
        for side in (self.players, self.opponents):
            check_players(side)
            twin, count = Counter(player.name for player in side).most_common(1)[0]
            if count > 1:
                raise InputError(f"Two players are named {twin!r}. Give each its own name.")
        check_games(self.games)
        for game in range(min(self.games, traits(self.environment).seats)):
            for match in self.matches(game):
                seat(self.environment, match.setup.players, self.seed)

    def environment_of(self, game: int) -> Environment[Any]:
        return self.environment

    def matches(self, game: int) -> list[Match]:
        """One game in every cell."""
        about = traits(self.environment)
        places = range(about.seats) if about.both_seats else [game % about.seats]
        return [
            self._match(player, opponent, game, place, about.seats)
            for player in self.players
            for opponent in self.opponents
            for place in places
        ]

    def _match(self, player: Player, opponent: Player, game: int, place: int, seats: int) -> Match:
        seated: list[Player] = []
        for _ in range(seats - 1):
            seated.append(Alias(free_name(opponent.name, {p.name for p in [player, *seated]}), opponent))
        seated.insert(place, player)
        own = seat_names(seats)[place]
        labels = {"player": player.name, "opponent": opponent.name, "game": str(game), "seat": own}
        address = [self.environment.name, player.name, opponent.name, place]
        setup = Setup(self.environment_of(game), seated, game_seed(self.seed, game), address, labels)
        rated = dict.fromkeys(seat_names(seats), self._rated_as(opponent)) | {own: player.name}
        return Match(player.name, opponent.name, game, own, setup, rated)

    def _rated_as(self, opponent: Player) -> str:
        """An opponent that shares only its name with a player must not share its rating."""
        namesake = any(player.name == opponent.name and player != opponent for player in self.players)
        return f"{opponent.name} (opponent)" if namesake else opponent.name

    def most_calls(self) -> int | None:
        counts = (episode_calls(self.environment, list(match.setup.players)) for match in self.matches(0))
        return total(counts, self.games)

    async def play(
        self, session: Session, work: Callable[[Match], Coroutine[Any, Any, T]], unit: str
    ) -> list[T]:
        """`work` for every match, game by game, so that a stopped run has the same games in each cell."""

        async def one(game: int) -> list[T]:
            return await together(*map(work, self.matches(game)))

        done = await session.each(range(self.games), one, unit=unit, episodes=len(self.matches(0)))
        return [outcome for outcomes in done for outcome in outcomes]


async def atournament(
    environment: Environment[Any],
    players: Sequence[Player],
    *,
    opponents: Sequence[Player] | None = None,
    mixed: bool = False,
    games: int = 10,
    seed: int = 0,
    run: Run | None = None,
) -> TournamentResult:
    """Play each player against a table of each kind of opponent. The opponents default to the players.

    With `mixed`, the players share their tables with each other, and there are no `opponents`.
    Raises `Unfinished`, with the games that every cell has finished, when the run is stopped.
    """
    return await execute(run, plan_tournament(environment, players, opponents, mixed, games, seed).perform)


tournament = blocking(atournament)


@dataclass(frozen=True)
class Tournament(Schedule):
    def __post_init__(self) -> None:
        super().__post_init__()
        require_scores(self.environment, "secondguess.evaluators.judged_tournament")

    async def perform(self, session: Session) -> TournamentResult:
        async def one(match: Match) -> list[Outcome]:
            episode = await session.play(replace(match.setup, scorers=[game_scores]))
            return [scored(side, episode) for side in self.sides(match)]

        def scored(match: Match, episode: Episode) -> Outcome:
            outcome = reduce(match, episode)
            errors = [
                Score(name="prediction_error", path=episode.path(number - 1, match.seat), value=error)
                for number, error in outcome.errors.items()
                if error is not None
            ]
            if errors:
                session.score(episode, errors)
            return outcome

        return self._report([side for sides in await self.play(session, one, "games") for side in sides])

    def sides(self, match: Match) -> list[Match]:
        """The episode from each seat whose score counts."""
        return [match]

    def _report(self, outcomes: list[Outcome]) -> TournamentResult:
        rows = grouped(outcomes, lambda outcome: outcome.player)
        differences, tests = compare_players(outcomes, traits(self.environment).bounds)
        return TournamentResult(
            environment=self.environment.name,
            unit=traits(self.environment).unit,
            games=len({outcome.game for outcome in outcomes}),
            planned=self.games,
            seed=self.seed,
            table={
                player: {name: self._score(cell) for name, cell in grouped(row, lambda o: o.opponent).items()}
                for player, row in rows.items()
            },
            players={player: self._standing(row) for player, row in rows.items()},
            differences=differences,
            tests=tests,
            ratings=elo(
                Duel(outcome.game, outcome.player, other.player, outscored(outcome.score, other.score))
                for outcome in outcomes
                for other in outcome.others
            ),
            refused={player: count for player, row in rows.items() if (count := sum(o.refused for o in row))},
            outcomes=outcomes,
        )

    def _score(self, outcomes: list[Outcome]) -> Estimate:
        bounds = traits(self.environment).bounds
        return statistics.mean(game_means(outcomes, lambda outcome: outcome.score), bounds)

    def _standing(self, row: list[Outcome]) -> Standing:
        measures = _figures(row, lambda outcome: outcome.measures, shares=True)
        depth = None
        if isinstance(self.environment, GuessTheAverage):
            depth = _depth(self.environment, measures["first_choice"].mean)
        return Standing(
            score=self._score(row),
            moves=sum(outcome.moves for outcome in row),
            invalid=sum(outcome.invalid for outcome in row),
            opponents_invalid=sum(outcome.opponents_invalid for outcome in row),
            usage=sum({outcome.episode: outcome.usage for outcome in row}.values(), Usage()),
            measures=measures,
            depth=depth,
            choices=_figures(row, lambda outcome: outcome.choices),
            prediction_error=_figures(row, lambda outcome: outcome.errors),
        )


@dataclass(frozen=True)
class MixedTournament(Tournament):
    """Each game puts the players in a ring, in a new order, and has one table start at each of them.

    So on every seed each player takes each seat once, however many players and seats there are.
    """

    def matches(self, game: int) -> list[Match]:
        seed, seats = game_seed(self.seed, game), seat_names(traits(self.environment).seats)
        ring = random.Random(f"{MIXED} {seed}").sample(list(self.players), len(self.players))
        matches = []
        for first, opener in enumerate(ring):
            table = [ring[(first + place) % len(ring)] for place in range(len(seats))]
            seated: list[Player] = []
            for player in table:
                twin = any(player.name == other.name for other in seated)
                taken = {other.name for other in [*ring, *seated]}
                seated.append(Alias(free_name(player.name, taken), player) if twin else player)
            rated = {seat: player.name for seat, player in zip(seats, table, strict=True)}
            labels = {"player": opener.name, "opponent": MIXED, "game": str(game), "seat": seats[0]}
            setup = Setup(
                self.environment, seated, seed, [self.environment.name, MIXED, *rated.values()], labels
            )
            matches.append(Match(opener.name, MIXED, game, seats[0], setup, rated))
        return matches

    def sides(self, match: Match) -> list[Match]:
        return [replace(match, player=player, seat=seat) for seat, player in match.rated.items()]

    def _report(self, outcomes: list[Outcome]) -> TournamentResult:
        order = [player.name for player in self.players]
        return super()._report(sorted(outcomes, key=lambda o: (o.game, order.index(o.player))))


def plan_tournament(
    environment: Environment[Any],
    players: Sequence[Player],
    opponents: Sequence[Player] | None,
    mixed: bool,
    games: int,
    seed: int,
) -> Tournament:
    if not mixed:
        return Tournament(environment, players, players if opponents is None else opponents, games, seed)
    check_players(players)
    if opponents is not None or len(players) < 2:
        raise InputError("At mixed tables the players meet each other. Give two or more, and no opponents.")
    return MixedTournament(environment, players, players, games, seed)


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


def reduce(match: Match, episode: Episode) -> Outcome:
    environment, seat = match.setup.environment, match.seat
    about = traits(environment)
    own = {number: turn for number, turn in enumerate(episode.turns, 1) if seat in turn.decisions}
    return Outcome(
        player=match.player,
        opponent=match.opponent,
        game=match.game,
        seat=seat,
        episode=episode.id,
        score=episode.scores[episode.players[seat]],
        moves=len(own),
        invalid=invalid_moves(episode, seat, environment),
        opponents_invalid=opponents_invalid(episode, seat, environment),
        usage=episode.usage,
        measures=dict(game_measures(environment, episode, seat)),
        choices={
            number: value
            for number, turn in own.items()
            if isinstance(value := turn.decisions[seat].value, int | float | None)
        },
        errors={
            number: prediction_error(about, turn, seat)
            for number, turn in own.items()
            if "predictions" in turn.decisions[seat].notes and _gaugeable(about, turn, seat)
        },
        refused=refused_moves(episode, seat),
        others=[
            OtherSeat(player=match.rated[other], score=episode.scores[name])
            for other, name in episode.players.items()
            if other != seat
        ],
    )


def _actual(turn: Turn, seat: str) -> dict[str, object]:
    return {other: made.value for other, made in turn.decisions.items() if other != seat and made.valid}


def _gaugeable(about: Game, turn: Turn, seat: str) -> bool:
    moves = list(_actual(turn, seat).values())
    return bool(moves) and about.gauge(moves) is not None


def prediction_error(about: Game, turn: Turn, seat: str) -> float | None:
    """|predicted − actual| by the game's gauge, over the opponents with a valid move and prediction."""
    predicted, actual = turn.decisions[seat].notes["predictions"], _actual(turn, seat)
    both = [other for other in actual if predicted.get(other) is not None]
    if not both:
        return None
    guess, truth = (about.gauge([moves[other] for other in both]) for moves in (predicted, actual))
    return None if guess is None or truth is None else abs(guess - truth)


def game_means(outcomes: Iterable[Outcome], value: Callable[[Outcome], float | None]) -> list[float]:
    """One mean for each game. Episodes on one seed are not independent, so the game is the unit."""
    return list(group_means((outcome.game, value(outcome)) for outcome in outcomes).values())
