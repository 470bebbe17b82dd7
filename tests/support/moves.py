"""Plays a game's rules directly, with no players."""

from secondguess import Decision
from secondguess.core.protocols import seat_names


def move(game, state, *values):
    """One turn. The values go to the movers in order, and None is an invalid move."""
    decisions = {
        seat: Decision(invalid="unreadable")
        if v is None
        else Decision(value=game.action(state, seat).read(v))
        for seat, v in zip(game.movers(state), values, strict=True)
    }
    return game.step(state, decisions)


def after(game, *turns, seed=0):
    state = game.start(seat_names(game.seats), seed)
    for values in turns:
        state = move(game, state, *values)
    return state
