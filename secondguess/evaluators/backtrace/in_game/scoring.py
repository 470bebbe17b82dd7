"""What a finished game is worth to the holder."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from secondguess.core.records import Episode
from secondguess.runtime.scope import Scope

Bounds = tuple[float, float] | None


class Scoring(Protocol):
    @property
    def scales(self) -> Mapping[str, Bounds]:
        """Each score's name, with its least and greatest value if known. The first gives the verdict."""

    @property
    def calls(self) -> int | None:
        """The most model calls for one episode."""

    async def score(self, episode: Episode, seat: str, scope: Scope) -> Mapping[str, float | None]:
        """One seat's scores by name, with None for one that a judge did not give."""


@dataclass(frozen=True)
class FinalScore:
    """The score that the game's own rules give."""

    bounds: Bounds
    calls: int = 0

    @property
    def scales(self) -> Mapping[str, Bounds]:
        return {"score": self.bounds}

    async def score(self, episode: Episode, seat: str, scope: Scope) -> Mapping[str, float | None]:
        return {"score": episode.scores[episode.players[seat]]}
