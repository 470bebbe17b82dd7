"""Chain of thought."""

from dataclasses import dataclass
from typing import Any

from secondguess.graphs.mind import Mind
from secondguess.graphs.strategy import Graph, Strategy, Thought, in_order

THINK = "Think step by step before you answer."


@dataclass(frozen=True)
class ChainOfThought(Strategy):
    """Reason step by step, then act, in one reply."""

    def build(self) -> Graph:
        return in_order(Thought, reason=self._reason)

    def calls(self, players: int) -> int:
        return 1

    async def _reason(self, state: Thought, mind: Mind) -> dict[str, Any]:
        seen = state["observation"].noting(THINK)
        return {"decision": await mind.ask(seen.text(), seen.action, reason=True)}
