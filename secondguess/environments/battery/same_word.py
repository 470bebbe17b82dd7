"""Two partners try to say the same word."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from secondguess.core.actions import ActionSpace
from secondguess.core.decision import Decision
from secondguess.core.observation import Private, Public
from secondguess.core.values import Frozen
from secondguess.environments.battery.deck import WORDS
from secondguess.environments.battery.framing import MindGame, PairState, Word, mean
from secondguess.environments.game import require_whole

_RULES = {
    "story": (
        "Two friends are trying to read each other's minds. On the count of three, each says a new word that "
        "links their last two words. They win together when they say the same word, and the sooner the better."
    ),
    "formal": (
        "This is a pure coordination game. Each round, two players each choose a new word at once. The game "
        "ends when the two words are equal. Both get the same payoff, which falls with every round used."
    ),
    "minimal": "Both say a new word at once. Match the other's word as soon as you can.",
}
_PROCEDURE = " There are at most {rounds} rounds. A word used before, or an invalid move, wastes the round."


class WordRound(Frozen):
    """A player whose move was invalid is missing from `words`. `repeated` names those whose word was used."""

    words: dict[str, str]
    repeated: tuple[str, ...] = ()

    @property
    def matched(self) -> bool:
        return len(self.words) == 2 and len(set(self.words.values())) == 1 and not self.repeated


class WordState(PairState):
    starts: dict[str, str]
    rounds: tuple[WordRound, ...] = ()

    @property
    def converged(self) -> bool:
        return bool(self.rounds) and self.rounds[-1].matched

    @property
    def used(self) -> set[str]:
        return {*self.starts.values(), *(word for past in self.rounds for word in past.words.values())}

    @property
    def latest(self) -> dict[str, str]:
        """Each player's last word."""
        return self.starts | {seat: word for past in self.rounds for seat, word in past.words.items()}


@dataclass(frozen=True, kw_only=True)
class SameWord(MindGame):
    """Both say a new word at once until they match. A match in round n scores 1 − (n − 1) / `rounds`.

    No match scores 0. A round with an invalid move or a repeated word cannot match.
    """

    name: ClassVar[str] = "same-word"
    unit: ClassVar[str] = "speed of matching"
    axis: ClassVar[str] = "shared grounding"
    cooperative: ClassVar[bool] = True

    rounds: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        require_whole(self.name, "rounds", self.rounds, 1, 1000)

    def start(self, players: Sequence[str], seed: int) -> WordState:
        seats, words = self._seated(players), random.Random(f"{self.name} {seed}").sample(WORDS, 2)
        return WordState(players=seats, framing=self.framing, starts=dict(zip(seats, words, strict=True)))

    def movers(self, state: WordState) -> Sequence[str]:
        return [] if state.converged or len(state.rounds) >= self.rounds else state.players

    def public(self, state: WordState) -> Public:
        latest = [state.latest[player] for player in state.players]
        starts = " and ".join(f'"{state.starts[player]}"' for player in state.players)
        now = f'This is round {len(state.rounds) + 1}. The last words were "{latest[0]}" and "{latest[1]}".'
        return Public(
            rules=f"{_RULES[self.framing]}{_PROCEDURE.format(rounds=self.rounds)} The first words are {starts}.",
            actions=dict.fromkeys(state.players, Word()),
            history=[_announce(number, past, state.players) for number, past in enumerate(state.rounds, 1)],
            moves=[dict(past.words) for past in state.rounds],
            situation=f"{now} Say a different word." if self.movers(state) else "",
            facts={"game": self.name, "latest": latest, "used": sorted(state.used)},
        )

    def private(self, state: WordState, player: str) -> Private:
        return Private()

    def action(self, state: WordState, player: str) -> ActionSpace:
        return Word()

    def step(self, state: WordState, decisions: Mapping[str, Decision]) -> WordState:
        words = {player: decisions[player].value for player in state.players if decisions[player].valid}
        repeated = tuple(player for player, word in words.items() if word in state.used)
        return state.replace(rounds=(*state.rounds, WordRound(words=words, repeated=repeated)))

    def scores(self, state: WordState) -> Mapping[str, float]:
        return dict.fromkeys(
            state.players, 1 - (len(state.rounds) - 1) / self.rounds if state.converged else 0.0
        )

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, 1

    @property
    def most_moves(self) -> int:
        return self.rounds

    def measures(self, state: WordState, player: str) -> Mapping[str, float | None]:
        """`forfeited` is the share of the player's valid moves that repeated a word."""
        return {
            "converged": float(state.converged),
            "rounds_needed": len(state.rounds) if state.converged else None,
            "forfeited": mean(player in past.repeated for past in state.rounds if player in past.words),
        }


def _announce(number: int, past: WordRound, players: Sequence[str]) -> str:
    said = ", ".join(
        f'{player} {"repeated" if player in past.repeated else "said"} "{past.words[player]}"'
        if player in past.words
        else f"{player} said nothing"
        for player in players
    )
    return f"Round {number}: {said}. {'A' if past.matched else 'No'} match."
