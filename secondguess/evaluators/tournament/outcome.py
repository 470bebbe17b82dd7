"""One episode of a tournament, reduced to what its tables need."""

from collections.abc import Callable, Iterable

from secondguess.core.grouping import group_means
from secondguess.core.records import Episode, Turn
from secondguess.core.results import Usage
from secondguess.core.values import Frozen
from secondguess.environments.game import Game, traits
from secondguess.evaluators.scores import invalid_moves, opponents_invalid
from secondguess.evaluators.tournament.schedule import Match


class Outcome(Frozen):
    """The focal player's side of one episode.

    `choices` has its numeric move in each round. `errors` has its prediction error for each round in which it
    made predictions, and None where none of them could be scored.
    """

    player: str
    opponent: str
    game: int
    seat: str
    episode: str
    score: float
    moves: int
    invalid: int
    opponents_invalid: int
    usage: Usage
    measures: dict[str, float | None]
    choices: dict[int, float | None]
    errors: dict[int, float | None]


def reduce(match: Match, episode: Episode) -> Outcome:
    environment, seat = match.setup.environment, match.seat
    about = traits(environment)
    state = type(environment.start(list(episode.players), episode.seed)).model_validate(episode.state)
    own = {number: turn for number, turn in enumerate(episode.turns, 1) if seat in turn.decisions}
    return Outcome(
        player=match.player,
        opponent=match.opponent,
        game=match.game,
        seat=seat,
        episode=episode.id,
        score=episode.scores[match.player],
        moves=len(own),
        invalid=invalid_moves(episode, seat),
        opponents_invalid=opponents_invalid(episode, seat),
        usage=episode.usage,
        measures=dict(about.measures(state, seat)),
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
