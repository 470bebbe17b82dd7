"""A player as a node of the user's own LangGraph."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages
from langchain_core.runnables import Runnable, RunnableLambda
from pydantic import BaseModel

from secondguess.agents.standalone import decide_standalone
from secondguess.core.actions import ActionSpace
from secondguess.core.decision import Decision
from secondguess.core.errors import InputError, Unreadable
from secondguess.core.observation import Observation
from secondguess.core.sync import wait
from secondguess.core.values import as_json
from secondguess.runtime.player import Player
from secondguess.runtime.run import Run, resources_of

Action = ActionSpace | type[BaseModel]
Others = Sequence[str] | Mapping[str, Action]
Update = Callable[[Decision], Mapping[str, Any]]

_SPEAKERS = {"human": "user", "ai": "assistant"}


@dataclass(frozen=True, kw_only=True)
class Node:
    """The options are those of `Agent.as_node`."""

    player: Player
    action: Action | None
    others: Others | None
    private: str
    observe: Callable[[Any], Observation | str] | None
    update: Update | None
    on_invalid: Update | None
    memory: str | None
    run: Run | None
    seed: int | None

    def runnable(self) -> Runnable[Any, Any]:
        # Wrong options are refused while the graph is built.
        self._view("", ())
        resources_of(self.run)
        return RunnableLambda(lambda state: wait(self._step(state)), self._step, name=self.player.name)

    async def _step(self, state: Any) -> dict[str, Any]:
        memory = _field(state, self.memory) if self.memory else None
        decision, memory = await decide_standalone(
            self.player, self._seen(state), memory, self.run, self.seed
        )
        write = (self.update or self._say) if decision.valid else self.on_invalid
        if write is None:
            raise Unreadable(
                f"{self.player.name} gave no legal answer: {decision.invalid}."
                " Pass on_invalid= to as_node to go on without one."
            )
        return {**write(decision), **({self.memory: memory} if self.memory else {})}

    def _seen(self, state: Any) -> Observation:
        if self.observe:
            seen = self.observe(state)
            return self._view(seen, ()) if isinstance(seen, str) else seen
        messages = convert_to_messages(_field(state, "messages") or [])
        if not messages:
            raise InputError(
                f"{self.player.name} found no 'messages' in the state. For another state, pass observe=."
            )
        # Later lines are indented, so that no message can pass for another speaker's.
        lines = [f"{_speaker(m)}: " + "\n  ".join(m.text.splitlines()) for m in messages if m.text]
        speakers = dict.fromkeys(_speaker(m) for m in messages if m.type in _SPEAKERS)
        return self._view("\n".join(lines), [name for name in speakers if name != self.player.name])

    def _view(self, situation: str, speakers: Sequence[str]) -> Observation:
        others = speakers if self.others is None else self.others
        return Observation.of(
            situation, action=self.action, others=others, private=self.private, player=self.player.name
        )

    def _say(self, decision: Decision) -> dict[str, Any]:
        # The value alone: the rest of the reply is reasoning, which may quote what is private.
        said = decision.value if isinstance(decision.value, str) else as_json(decision.value)
        return {"messages": [AIMessage(said, name=self.player.name)]}


def _speaker(message: BaseMessage) -> str:
    return message.name or _SPEAKERS.get(message.type, message.type)


def _field(state: Any, name: str) -> Any:
    return state.get(name) if isinstance(state, Mapping) else getattr(state, name, None)
