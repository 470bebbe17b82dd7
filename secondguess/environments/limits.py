"""The games refuse bad options and a wrong number of players in the same words."""

from collections.abc import Sequence

from secondguess.core.errors import InputError


def require_whole(owner: str, option: str, value: object, least: int, most: int | None = None) -> None:
    if type(value) is not int or value < least or (most is not None and value > most):
        span = f"of at least {least}" if most is None else f"from {least} to {most}"
        raise InputError(f"In {owner}, {option} must be a whole number {span}, not {value!r}.")


def require_seats(game: str, seats: int, players: Sequence[str], *, adjustable: bool = True) -> None:
    if len(players) != seats:
        hint = f" Or write {game}:seats={len(players)}." if adjustable and len(players) > 1 else ""
        raise InputError(f"{game} takes {seats} players, not {len(players)}.{hint}")
