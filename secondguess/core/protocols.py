"""An environment's rules, as the turn loop sees them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeVar

from pydantic import BaseModel

from secondguess.core.actions import ActionSpace
from secondguess.core.decision import Decision
from secondguess.core.observation import Observation, Private, Public

S = TypeVar("S", bound=BaseModel)


class Environment(Protocol[S]):
    """Pure, seeded rules over a state that is a pydantic model.

    An environment sees seats, such as "Player 1", and never the players' names, which would tell a model
    what strategy it faces.
    """

    @property
    def name(self) -> str: ...

    def start(self, players: Sequence[str], seed: int) -> S:
        """The first state. Raises `InputError` for a wrong number of players."""

    def movers(self, state: S) -> Sequence[str]:
        """Who moves now, all at once. Empty when the episode is over."""

    def public(self, state: S) -> Public: ...

    def private(self, state: S, player: str) -> Private: ...

    def action(self, state: S, player: str) -> ActionSpace: ...

    def step(self, state: S, decisions: Mapping[str, Decision]) -> S:
        """The next state. A decision may be invalid, and the rules say what that costs."""

    def scores(self, state: S) -> Mapping[str, float]: ...


def observe(environment: Environment[Any], state: BaseModel, player: str) -> Observation:
    """All that one seat is shown."""
    return Observation(
        player,
        environment.public(state),
        environment.private(state, player),
        environment.action(state, player),
    )


def seat_names(count: int) -> list[str]:
    return [f"Player {number}" for number in range(1, count + 1)]
