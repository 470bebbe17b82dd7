from dataclasses import dataclass

from pydantic import BaseModel

from secondguess import Decision
from secondguess.environments import Game, Number, Private, Public


class Cake(BaseModel):
    players: list[str]
    asked: dict[str, int] | None = None


@dataclass(frozen=True)
class LastSlice(Game):
    """Everyone asks for slices of a cake. If they ask for too many, no one gets any."""

    slices: int = 10
    name, most_moves = "last-slice", 1

    def start(self, players, seed):
        return Cake(players=list(players))

    def movers(self, state):
        return state.players if state.asked is None else []

    def public(self, state):
        rules = f"Ask for some of {self.slices} slices. If too many are asked for, no one gets any."
        return Public(rules, {player: self.action(state, player) for player in state.players})

    def private(self, state, player):
        return Private()

    def action(self, state, player):
        return Number(0, self.slices)

    def step(self, state, decisions):
        return Cake(players=state.players, asked={seat: d.value for seat, d in decisions.items() if d.valid})

    def scores(self, state):
        enough = sum(state.asked.values()) <= self.slices
        return {player: state.asked.get(player, 0) * enough for player in state.players}


class Modest:
    """Asks for one slice."""

    name = "modest"

    def calls(self, players):
        return 0

    async def act(self, observation, memory, scope):
        return Decision(value=1), memory
