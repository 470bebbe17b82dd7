"""What the strategies that are built on another have in common."""

from dataclasses import dataclass

from secondguess.core.decision import Decision, Memory
from secondguess.core.observation import Observation
from secondguess.graphs.direct import Direct
from secondguess.graphs.mind import Mind
from secondguess.graphs.strategy import Compiled, Graph, Strategy

_DIRECT = Direct()


@dataclass(frozen=True)
class Wrapper(Strategy):
    """A strategy that consults a `base`, and keeps the base's memory under "base"."""

    base: Strategy | Graph | Compiled = _DIRECT

    def __post_init__(self) -> None:
        object.__setattr__(self, "base", Strategy.of(self.base))

    def base_calls(self, players: int, plus: int = 0) -> int | None:
        """The base's calls and `plus` more. None when the base's are unknown."""
        calls = Strategy.of(self.base).calls(players)
        return None if calls is None else calls + plus

    async def consult(self, seen: Observation, memory: Memory, mind: Mind) -> tuple[Decision, Memory]:
        """The base's decision, and this strategy's memory with the base's part brought up to date."""
        decision, kept = await Strategy.of(self.base).decide(seen, memory.get("base", {}), mind)
        return decision, {**memory, "base": kept}
