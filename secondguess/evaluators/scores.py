"""What evaluators count in any game's episode."""

from secondguess.core.records import Episode
from secondguess.core.scorer import Scores


def invalid_moves(episode: Episode, seat: str) -> int:
    return sum(not decision.valid for decision in episode.decisions(seat))


def opponents_invalid(episode: Episode, seat: str) -> int:
    return sum(invalid_moves(episode, other) for other in episode.players if other != seat)


def game_scores(episode: Episode) -> Scores:
    """The scorer of a game's own rules."""
    return {f"score {name}": score for name, score in episode.scores.items()}
