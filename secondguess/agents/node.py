"""A player in the user's own program, with no environment: one decision, or a node of a LangGraph."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages
from langchain_core.runnables import Runnable, RunnableLambda
from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_jsonable_python

from secondguess.core.actions import ActionSpace
from secondguess.core.decision import Decision, Memory
from secondguess.core.errors import InputError, Unreadable
from secondguess.core.observation import Observation
from secondguess.core.sync import wait
from secondguess.core.values import as_json, fingerprint
from secondguess.runtime.budget import Ledger
from secondguess.runtime.player import Player, take_turn
from secondguess.runtime.run import Run, resources_of
from secondguess.runtime.scope import Scope


async def decide_standalone(
    player: Player, observation: Observation, memory: Memory | None, run: Run | None, seed: int | None
) -> tuple[Decision, Memory]:
    if not isinstance(observation, Observation):
        raise InputError(f"{player.name} decides on an Observation. Make one with Observation.of(text).")
    memory = _copy({} if memory is None else memory, player)
    draw = secrets.token_hex(8) if seed is None else seed
    # With no turn to count, what is seen tells decisions apart. Else one seed would freeze a tool's result.
    moment = fingerprint(observation.text(), observation.public.moves, observation.action.schema(), memory)
    async with resources_of(run).open() as gateway:
        scope = Scope(gateway, Ledger(), ()).at(draw, "decide", player.name, moment)
        decision, memory = await take_turn(player, observation, memory, scope)
    return decision, _copy(memory, player)


def _copy(memory: Memory, player: Player) -> Memory:
    if not isinstance(memory, dict):
        raise InputError(f"The memory of {player.name} is a dict, not {type(memory).__name__}.")
    try:
        return dict(to_jsonable_python(memory))
    except PydanticSerializationError as error:
        raise InputError(f"The memory of {player.name} must be JSON: {error}") from None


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
