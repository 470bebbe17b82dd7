"""Checks that an environment keeps the promises that runs, replays and strategies rely on."""

import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from math import isfinite
from typing import Any

from pydantic import BaseModel

from secondguess.core.decision import Decision
from secondguess.core.errors import InputError
from secondguess.core.protocols import Environment, seat_names
from secondguess.core.sampling import sample
from secondguess.environments.catalogue import checked
from secondguess.environments.game import Game, traits
from secondguess.runner.loop import MOST_TURNS
from secondguess.testing.secrecy import find_leak, shown

# The share of invalid moves in the plays of each seed.
_PLAYS = {"legal moves": 0.0, "some invalid moves": 0.3, "only invalid moves": 1.0}


def check_environment(
    environment: Environment[Any], players: int | Sequence[str] | None = None, seeds: Iterable[int] = range(5)
) -> None:
    """Play random moves, legal and invalid, and raise `AssertionError` with the first broken promise.

    The same seed gives the same play; the state survives JSON; the game ends, with a score for every seat;
    invalid moves are handled; the history only grows; one player's private state shows in no other's view.
    `players` is a number of seats or their names: by default a `Game`'s `seats`, else two if it takes two.
    """
    checked(environment)
    seeds = list(seeds)
    if not seeds:
        raise InputError("check_environment needs at least one seed.")
    seats = _seats(environment, players, seeds[0])
    plays = []
    for seed in seeds:
        for moves, invalid in _PLAYS.items():
            with _blaming(f"{environment.name}, seed {seed}, {moves}"):
                states = _play(environment, seats, seed, invalid)
                views = [_view(environment, state, seats) for state in states]
                rerun = [_view(environment, s, seats) for s in _play(environment, seats, seed, invalid)]
                _require(views == rerun, "the same seed and moves gave a different play")
                _check_states(environment, seats, states)
            if not invalid:
                plays.append(states)
    with _blaming(environment.name):
        if leak := find_leak(environment, seats, plays):
            raise AssertionError(leak)


def _require(holds: bool, cause: str) -> None:
    if not holds:
        raise AssertionError(cause)


@contextmanager
def _blaming(where: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = error if isinstance(error, AssertionError) else f"it raised {type(error).__name__}: {error}"
        raise AssertionError(f"{where}: {cause}") from error


def _seats(environment: Environment[Any], players: int | Sequence[str] | None, seed: int) -> list[str]:
    if players is None and isinstance(environment, Game):
        players = environment.seats
    if players is not None:
        seats = seat_names(players) if isinstance(players, int) else list(players)
        environment.start(seats, seed)
        return seats
    # Two come first, because a game for any number of players has secrets only from two up.
    for count in (2, 1, *range(3, 11)):
        try:
            return _seats(environment, count, seed)
        except InputError:
            continue
    raise InputError(f"{environment.name} takes no number of players from 1 to 10. Give `players`.")


def _view(environment: Environment[Any], state: BaseModel, seats: Sequence[str]) -> object:
    return state.model_dump_json(), [shown(environment, state, seat) for seat in seats]


def _play(environment: Environment[Any], seats: Sequence[str], seed: int, invalid: float) -> list[BaseModel]:
    rng = random.Random(seed)
    states = [environment.start(list(seats), seed)]
    while movers := environment.movers(state := states[-1]):
        _require(len(states) <= MOST_TURNS, f"the game has not ended after {MOST_TURNS} turns")
        _require(set(movers) <= set(seats), f"the movers {list(movers)} are not all players")
        spaces = {seat: environment.action(state, seat) for seat in movers}
        decisions = {
            seat: Decision(invalid="planted by the check")
            if rng.random() < invalid
            else Decision(value=space.read(sample(space.schema(), rng)))
            for seat, space in spaces.items()
        }
        before = state.model_dump_json()
        states.append(environment.step(state, decisions))
        _require(state.model_dump_json() == before, "step changed the state that it was given")
    return states


def _check_states(environment: Environment[Any], seats: Sequence[str], states: Sequence[BaseModel]) -> None:
    history: list[str] = []
    for turn, state in enumerate(states):
        restored = type(state).model_validate_json(state.model_dump_json())
        _require(
            restored == state and _view(environment, restored, seats) == _view(environment, state, seats),
            f"the state after {turn} turns does not survive a JSON round trip",
        )
        public = environment.public(state)
        grown = list(public.history[: len(history)]) == history
        _require(grown, f"the history must only grow, but turn {turn} changed an earlier line")
        history = list(public.history)
        _require(set(environment.movers(state)) <= set(public.actions), "Public.actions lacks a mover")
    scores, game = environment.scores(states[-1]), traits(environment)
    _require(
        set(scores) == set([] if game.judged else seats) and all(map(isfinite, scores.values())),
        f"every seat needs a finite score, not {dict(scores)}",
    )
    if bounds := game.bounds:
        within = all(bounds[0] <= score <= bounds[1] for score in scores.values())
        _require(within, f"the scores {dict(scores)} are outside the bounds {bounds}")
    if game.most_moves is not None:
        moves = max(sum(seat in environment.movers(state) for state in states) for seat in seats)
        _require(moves <= game.most_moves, f"a seat moved {moves} times, but most_moves is {game.most_moves}")
