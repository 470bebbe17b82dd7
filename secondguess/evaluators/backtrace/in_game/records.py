"""One audited game, reduced to what the estimates need."""

from statistics import fmean

from secondguess.core.values import Frozen

Scores = dict[str, float | None]


class Move(Frozen):
    """Several draws of one of the holder's turns, with the skill and without. The first with it was played.

    Two labels are equal when they are one decision.
    """

    turn: int
    labels: list[int]
    base: list[int]

    @property
    def reliance(self) -> float:
        return fmean(ours != theirs for ours, theirs in zip(self.labels, self.base, strict=True))


class Ending(Frozen):
    """How one episode ended for the holder. `claimed` is None when not asked, or unreadable."""

    episode: str
    scores: Scores
    moves: int
    invalid: int
    opponents_invalid: int
    claimed: bool | None


class Played(Frozen):
    """A game with the skill. `forks[k]` is the same game without it from `moves[k]` on."""

    game: int
    seat: str
    moves: list[Move]
    ending: Ending
    forks: list[Ending]

    def gain(self, name: str, move: int) -> float | None:
        """What keeping the skill from that move on added to a score. None where either score is missing."""
        ours, theirs = self.ending.scores.get(name), self.forks[move].scores.get(name)
        return None if ours is None or theirs is None else ours - theirs
