"""Speak as an expert."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from secondguess.core.errors import InputError
from secondguess.graphs.mind import Mind
from secondguess.graphs.strategy import Graph, Thought, in_order
from secondguess.graphs.wrapper import Wrapper

PERSONA = "Answer as {role} would."


@dataclass(frozen=True)
class Persona(Wrapper):
    """Its base, speaking as an expert at games, or in another `role`."""

    _: KW_ONLY
    role: str = "an expert at games of strategy"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.role, str) or not self.role.strip():
            raise InputError(f"A persona's role is text such as 'a careful trader', not {self.role!r}.")

    def build(self) -> Graph:
        return in_order(Thought, impersonate=self._impersonate)

    def calls(self, players: int) -> int | None:
        return self.base_calls(players)

    async def _impersonate(self, state: Thought, mind: Mind) -> dict[str, Any]:
        seen = state["observation"].noting(PERSONA.format(role=self.role))
        decision, memory = await self.consult(seen, state["memory"], mind)
        return {"decision": decision, "memory": memory}
