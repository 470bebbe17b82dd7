"""Checks that play can go on from a turn of a stored episode."""

from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from secondguess.core.actions import ActionSpace
from secondguess.core.decision import Decision
from secondguess.core.errors import InputError, Unreadable
from secondguess.core.protocols import Environment
from secondguess.core.records import Episode


def check_fork(environment: Environment[Any], players: int, episode: Episode, turn: int) -> None:
    """Refuses a fork that would join two different games."""
    if not isinstance(episode, Episode):
        raise InputError(f"fork is an episode, such as result.episode, not a {type(episode).__name__}.")
    if isinstance(turn, bool) or not isinstance(turn, int) or not 0 <= turn < len(episode.turns):
        raise InputError(f"The episode has the turns 0 to {len(episode.turns) - 1}, and no turn {turn!r}.")
    if environment.name != episode.environment:
        raise InputError(f"The episode is one of {episode.environment}, not of {environment.name}.")
    if players != len(episode.players):
        raise InputError(f"The episode has {len(episode.players)} players, not {players}.")
    if difference := _difference(environment, episode):
        raise InputError(
            f"The episode was played with other options of {environment.name}, or other rules: {difference}."
        )


def _difference(environment: Environment[Any], episode: Episode) -> str | None:
    """What first turns out otherwise when the stored moves are made again."""
    state = environment.start(list(episode.players), episode.seed)
    for number, turn in enumerate(episode.turns):
        if not _matches(state, turn.state) or set(environment.movers(state)) != set(turn.decisions):
            return f"turn {number} begins otherwise"
        moves = {}
        for seat, decision in turn.decisions.items():
            moves[seat] = restored(decision, environment.action(state, seat))
        state = environment.step(state, moves)
    scores = environment.scores(state)
    ends_alike = (
        _matches(state, episode.state)
        and not environment.movers(state)
        and list(environment.public(state).history) == episode.transcript
        and all(scores.get(seat) == episode.scores.get(name) for seat, name in episode.players.items())
    )
    return None if ends_alike else "it ends otherwise"


def _matches(state: BaseModel, stored: dict[str, Any]) -> bool:
    # As models and not as JSON, where the order of a set differs between processes.
    kind = type(state)
    try:
        return kind.model_validate(stored) == kind.model_validate(state.model_dump(mode="json"))
    except ValidationError:
        return False


def restored(decision: Decision, action: ActionSpace) -> Decision:
    """A stored decision, with its value back in the action's own type."""
    if not decision.valid:
        return decision
    try:
        value = action.read(decision.value)
    except Unreadable:
        return decision
    return decision.replace(value=value) if to_jsonable_python(value) == decision.value else decision
