"""Ask for the action, and nothing else."""

from dataclasses import dataclass
from typing import Any

from secondguess.graphs.mind import Mind
from secondguess.graphs.strategy import Graph, Strategy, Thought, in_order


@dataclass(frozen=True)
class Direct(Strategy):
    """Ask for the action."""

    def build(self) -> Graph:
        return in_order(Thought, answer=self._answer)

    def calls(self, players: int) -> int:
        return 1

    async def _answer(self, state: Thought, mind: Mind) -> dict[str, Any]:
        seen = state["observation"]
        return {"decision": await mind.ask(seen.text(), seen.action)}
