"""What the four games share: two seats, an axis, and three wordings of the same rules."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, ClassVar, Literal, get_args

from secondguess.core.errors import InputError
from secondguess.core.values import Frozen
from secondguess.environments.game import Game
from secondguess.environments.limits import require_seats

Framing = Literal["story", "formal", "minimal"]
FRAMINGS: tuple[Framing, ...] = get_args(Framing)


class PairState(Frozen):
    players: list[str]
    framing: Framing

    def other(self, player: str) -> str:
        return self.players[1 - self.players.index(player)]


@dataclass(frozen=True, kw_only=True)
class MindGame(Game):
    """The `framing` changes the words alone: a seed deals the same game in each."""

    name: ClassVar[str]
    axis: ClassVar[str]
    """The side of theory of mind that the game tests."""

    cooperative: ClassVar[bool] = False
    """Whether the two play as partners, so that neither wins against the other."""

    framing: Framing = "story"

    def __post_init__(self) -> None:
        if self.framing not in FRAMINGS:
            raise InputError(
                f"In {self.name}, framing must be story, formal or minimal, not {self.framing!r}."
            )

    def _seated(self, players: Sequence[str]) -> list[str]:
        require_seats(self.name, self.seats, players, adjustable=False)
        return list(players)

    def gauge(self, moves: Sequence[Any]) -> None:
        """The moves of these games are no single number."""


def mean(values: Iterable[float]) -> float | None:
    """None when there is nothing to average."""
    found = list(values)
    return fmean(found) if found else None
