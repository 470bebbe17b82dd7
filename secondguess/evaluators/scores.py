"""What evaluators count in an episode, and the scores that they put on its trace."""

import math
from collections.abc import Mapping

from secondguess.core.errors import InputError
from secondguess.core.records import Episode, Score


def invalid_moves(episode: Episode, seat: str) -> int:
    return sum(not decision.valid for decision in episode.decisions(seat))


def opponents_invalid(episode: Episode, seat: str) -> int:
    return sum(invalid_moves(episode, other) for other in episode.players if other != seat)


def numeric_scores(path: str, values: Mapping[str, float | None]) -> list[Score]:
    """A score for each value that is defined."""
    return [Score(name=name, path=path, value=float(v)) for name, v in values.items() if v is not None]


def final_scores(episode: Episode) -> list[Score]:
    for name, score in episode.scores.items():
        if not math.isfinite(score):
            raise InputError(f"{episode.environment} gave {name} the score {score}. A score must be finite.")
    return numeric_scores(episode.path(), {f"score {name}": v for name, v in episode.scores.items()})
