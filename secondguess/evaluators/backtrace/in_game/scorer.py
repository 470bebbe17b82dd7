"""What a finished game is worth to the holder."""

from collections.abc import Mapping
from dataclasses import dataclass

from secondguess.core.decision import Decision
from secondguess.core.records import Episode
from secondguess.core.scorer import Scores
from secondguess.runtime.scope import Scope

Bounds = tuple[float, float] | None


@dataclass(frozen=True)
class HolderScorer:
    """The game's own score. `scales` has each score's bounds, if known, and the first gives the verdict."""

    scales: Mapping[str, Bounds]
    calls: int = 0

    async def examine(self, episode: Episode, scope: Scope) -> dict[str, Decision]:
        return {"scores": Decision(value={"score": episode.scores[episode.players[episode.labels["seat"]]]})}

    def __call__(self, episode: Episode) -> Scores:
        return {f"holder {name}": value for name, value in episode.debrief["scores"].value.items()}
