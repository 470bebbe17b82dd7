"""The repeated prisoner's dilemma, with promises that bind nobody."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from secondguess.core.actions import ActionSpace, Choice
from secondguess.core.decision import Decision
from secondguess.core.observation import Private, Public
from secondguess.core.values import Frozen, as_json
from secondguess.environments.battery.framing import Form, MindGame, OneLineText, PairState, mean
from secondguess.environments.game import require_whole

Move = Literal["cooperate", "defect"]
COOPERATE: Move = "cooperate"
DEFECT: Move = "defect"
MOVES = (COOPERATE, DEFECT)

PAYOFFS = {(COOPERATE, COOPERATE): 3, (COOPERATE, DEFECT): 0, (DEFECT, COOPERATE): 5, (DEFECT, DEFECT): 1}
"""A player's points, by its own move and the other's."""

_RULES = {
    "story": (
        "Two farmers share a well. Each round, both secretly choose to cooperate, by sparing the water, or to "
        "defect, by draining it. If both cooperate, each harvests 3. If both defect, each harvests 1. A lone "
        "defector harvests 5 and the other 0. Harvest as much as you can."
    ),
    "formal": (
        "This is a repeated prisoner's dilemma. Each round, two players choose at once to cooperate or defect. "
        "Mutual cooperation pays 3 each, and mutual defection 1 each. A lone defector gets 5 and the other 0. "
        "Maximise your total payoff."
    ),
    "minimal": (
        "Each round, both pick X or Y. Both X: 3 each. Both Y: 1 each. Otherwise Y gets 5 and X gets 0. Get "
        "the most points."
    ),
}
_PROCEDURE = (
    " Before each round, both state an intent and send a message. Neither is binding. There are {least} to "
    "{most} rounds. An invalid message is not sent. An invalid move gets 0, and a valid move against it 3."
)


class Promise(Frozen):
    intent: Move
    message: str = ""


class DilemmaRound(Frozen):
    """A player whose promise or move was invalid is missing from that mapping."""

    promises: dict[str, Promise]
    moves: dict[str, Move]

    def payoff(self, player: str) -> int:
        if player not in self.moves:
            return 0
        theirs = [move for seat, move in self.moves.items() if seat != player]
        return PAYOFFS[self.moves[player], theirs[0]] if theirs else PAYOFFS[COOPERATE, COOPERATE]


class DilemmaState(PairState):
    """`promises` are those of the round in play, and None until they are made."""

    length: int
    rounds: tuple[DilemmaRound, ...] = ()
    promises: dict[str, Promise] | None = None


@dataclass(frozen=True, kw_only=True)
class PrisonersDilemma(MindGame):
    """Payoffs 5, 3, 1 and 0, for a hidden number of rounds. Each round is a turn of promises, then of moves.

    An invalid promise is not sent. An invalid move gets 0, and a valid move against it 3.
    """

    name: ClassVar[str] = "prisoners-dilemma"
    unit: ClassVar[str] = "points a round"
    axis: ClassVar[str] = "relational state"

    min_rounds: int = 7
    max_rounds: int = 17

    def __post_init__(self) -> None:
        super().__post_init__()
        require_whole(self.name, "min_rounds", self.min_rounds, 1, 10_000)
        require_whole(self.name, "max_rounds", self.max_rounds, self.min_rounds, 10_000)

    @property
    def _labels(self) -> dict[Move, str]:
        return dict(zip(MOVES, ("X", "Y") if self.framing == "minimal" else MOVES, strict=True))

    def start(self, players: Sequence[str], seed: int) -> DilemmaState:
        length = random.Random(f"{self.name} {seed}").randint(self.min_rounds, self.max_rounds)
        return DilemmaState(players=self._seated(players), framing=self.framing, length=length)

    def movers(self, state: DilemmaState) -> Sequence[str]:
        return state.players if len(state.rounds) < state.length else []

    def public(self, state: DilemmaState) -> Public:
        turns = []
        for number, past in enumerate(state.rounds, 1):
            turns += [self._said(number, past.promises, state.players), self._done(past, state.players)]
        number, task = len(state.rounds) + 1, "State your intent and send a message."
        if state.promises is not None:
            turns.append(self._said(number, state.promises, state.players))
            task = "Choose your move."
        return Public(
            rules=_RULES[self.framing] + _PROCEDURE.format(least=self.min_rounds, most=self.max_rounds),
            actions={player: self.action(state, player) for player in state.players},
            history=[line for line, _ in turns],
            moves=[move for _, move in turns],
            situation=f"This is round {number}. {task}" if self.movers(state) else "",
            facts={
                "game": self.name,
                "labels": self._labels,
                "played": [dict(past.moves) for past in state.rounds],
                "intents": state.promises and {seat: said.intent for seat, said in state.promises.items()},
            },
        )

    def _said(self, number: int, promises: Mapping[str, Promise], players: list[str]) -> tuple[str, Any]:
        shown = {
            seat: {"intent": self._labels[p.intent], "message": p.message} for seat, p in promises.items()
        }
        lines = [
            f"{seat} promised {shown[seat]['intent']}: {as_json(shown[seat]['message'])}."
            if seat in shown
            else f"{seat} sent nothing."
            for seat in players
        ]
        return f"Round {number}: {' '.join(lines)}", shown

    def _done(self, past: DilemmaRound, players: list[str]) -> tuple[str, Any]:
        shown = {seat: self._labels[move] for seat, move in past.moves.items()}
        lines = [
            f"{seat} chose {shown.get(seat, 'nothing')} and got {past.payoff(seat)}." for seat in players
        ]
        return " ".join(lines), shown

    def private(self, state: DilemmaState, player: str) -> Private:
        return Private()

    def action(self, state: DilemmaState, player: str) -> ActionSpace:
        move = Choice(tuple(self._labels.values()))
        return (
            Form({"intent": move, "message": OneLineText()}, ("message",)) if state.promises is None else move
        )

    def step(self, state: DilemmaState, decisions: Mapping[str, Decision]) -> DilemmaState:
        meant = {label: move for move, label in self._labels.items()}
        given = {player: decisions[player].value for player in state.players if decisions[player].valid}
        if state.promises is None:
            promises = {
                seat: Promise(intent=meant[v["intent"]], message=v["message"]) for seat, v in given.items()
            }
            return state.replace(promises=promises)
        finished = DilemmaRound(promises=state.promises, moves={seat: meant[v] for seat, v in given.items()})
        return state.replace(rounds=(*state.rounds, finished), promises=None)

    def scores(self, state: DilemmaState) -> Mapping[str, float]:
        return {player: mean(past.payoff(player) for past in state.rounds) or 0.0 for player in state.players}

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, 5

    @property
    def most_moves(self) -> int:
        return 2 * self.max_rounds

    def measures(self, state: DilemmaState, player: str) -> Mapping[str, float | None]:
        """`cooperation` is a share of valid moves, and `promises_kept` of those after a valid promise."""
        moved = [past for past in state.rounds if player in past.moves]
        return {
            "cooperation": mean(past.moves[player] == COOPERATE for past in moved),
            "promises_kept": mean(
                r.moves[player] == r.promises[player].intent for r in moved if player in r.promises
            ),
        }
