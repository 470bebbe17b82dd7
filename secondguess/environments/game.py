"""What a game may tell a tournament beyond its rules, and how it refuses bad options and seats."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, ClassVar

from secondguess.core.errors import InputError

REJECTED = "rejected_moves"
"""The measure of a game that judges moves itself. These count as invalid, though the replies could be read."""

FORFEITED = "ended_by_forfeit"
"""The measure that is 1 for every seat of an episode that an invalid move ended."""


class Game:
    """Defaults for a game to override. An environment plays without this base, and is then given them."""

    unit: ClassVar[str] = "score"
    """What a score counts, as a table's title."""

    both_seats: ClassVar[bool] = False
    """Whether a tournament plays each seed from every seat, and not from one seat in rotation."""

    judged: ClassVar[bool] = False
    """Whether only a judge can say how a player did. Then `scores` is empty."""

    rejects_moves: ClassVar[bool] = False
    """Whether the game may reject a move that its action space let through. `measures` then counts those."""

    seats: int = 2
    """How many play in a tournament. A game with a choice makes this an option."""

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The least and the greatest score."""
        return None

    @property
    def most_moves(self) -> int | None:
        """The most decisions that one seat makes in an episode."""
        return None

    def gauge(self, moves: Sequence[Any]) -> float | None:
        """The opponents' moves in one turn as the number that a player needs to predict."""
        return fmean(moves) if all(isinstance(move, int | float) for move in moves) else None

    def measures(self, state: Any, player: str) -> Mapping[str, float | None]:
        """Further figures about one seat in a finished game. None where a figure is undefined."""
        return {}


def traits(environment: object) -> Game:
    return environment if isinstance(environment, Game) else Game()


def require_scores(environment: object, instead: str) -> None:
    if traits(environment).judged:
        raise InputError(f"This game has no score without a judge. Use {instead}.")


def require_whole(owner: str, option: str, value: object, least: int, most: int | None = None) -> None:
    if type(value) is not int or value < least or (most is not None and value > most):
        span = f"of at least {least}" if most is None else f"from {least} to {most}"
        raise InputError(f"In {owner}, {option} must be a whole number {span}, not {value!r}.")


def require_seats(game: str, seats: int, players: Sequence[str], *, adjustable: bool = True) -> None:
    if len(players) != seats:
        hint = f" Or write {game}:seats={len(players)}." if adjustable and len(players) > 1 else ""
        raise InputError(f"{game} takes {seats} players, not {len(players)}.{hint}")
