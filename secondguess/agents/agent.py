"""An agent: a model, a strategy, and what it was given to work with."""

from __future__ import annotations

import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages
from langchain_core.runnables import Runnable, RunnableLambda
from langchain_core.tools import BaseTool
from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_jsonable_python

from secondguess.core.actions import ActionSpace
from secondguess.core.decision import Decision, Memory
from secondguess.core.errors import InputError, Unreadable, shorten
from secondguess.core.observation import Observation
from secondguess.core.skill import Skill
from secondguess.core.sync import wait
from secondguess.core.values import as_json, fingerprint
from secondguess.graphs.baselines import Direct
from secondguess.graphs.mind import Mind
from secondguess.graphs.strategy import Compiled, Graph, Strategy
from secondguess.models.model import Model, default_model
from secondguess.runtime.budget import Ledger
from secondguess.runtime.player import take_turn
from secondguess.runtime.run import Run, resources_of
from secondguess.runtime.scope import Scope
from secondguess.runtime.skills import has_more, reading_notes
from secondguess.runtime.tool_loop import ROUNDS
from secondguess.runtime.tools import Tool, as_tools

Action = ActionSpace | type[BaseModel]
Others = Sequence[str] | Mapping[str, Action]
Update = Callable[[Decision], Mapping[str, Any]]

_DIRECT = Direct()
_SPEAKERS = {"human": "user", "ai": "assistant"}


@dataclass(frozen=True, init=False)
class Agent:
    """A frozen value. Its memory is passed in and out, so a changed copy can take over at any turn.

    `tools` are functions or LangChain tools. Before each answer the model may call them in up to
    `tool_rounds` replies, and must then answer without them.
    """

    name: str
    model: Model
    strategy: Strategy
    instructions: str
    skills: tuple[Skill, ...]
    tools: tuple[BaseTool, ...]
    tool_rounds: int

    def __init__(
        self,
        name: str,
        model: Model | str | BaseChatModel | None = None,
        *,
        strategy: Strategy | Graph | Compiled = _DIRECT,
        instructions: str = "",
        skills: Sequence[Skill] = (),
        tools: Sequence[Tool] = (),
        tool_rounds: int = ROUNDS,
    ) -> None:
        skills = checked_skills(checked_name(name), skills)
        model = Model.of(default_model() if model is None else model)
        if not isinstance(tool_rounds, int) or tool_rounds < 1:
            raise InputError(f"tool_rounds is a whole number, at least 1, not {tool_rounds!r}.")
        vars(self).update(
            name=name,
            model=model,
            strategy=Strategy.of(strategy),
            instructions=instructions,
            skills=skills,
            tools=as_tools(tools),
            tool_rounds=tool_rounds,
        )

    def swapping(self, skill: Skill, shown: Skill | None) -> Agent:
        """A copy with `shown` in the place of `skill`, or with nothing there."""
        return replace(self, skills=swapped(self.skills, skill, shown))

    def calls(self, players: int) -> int | None:
        """The most model calls in one decision, with all tool rounds and repairs. None if unknown."""
        calls = self.strategy.calls(players)
        rounds = self.tool_rounds if self.tools or any(map(has_more, self.skills)) else 0
        return None if calls is None else calls * (2 + rounds)

    async def act(self, observation: Observation, memory: Memory, scope: Scope) -> tuple[Decision, Memory]:
        note_skills(scope, self.skills)
        earlier = observation.public.conversation
        instructions = self.instructions and scope.inputs.text(
            f"instructions:{self.name}", "user", self.instructions, every_turn=True
        )
        mind = Mind(self.model, scope, instructions or "", self.skills, self.tools, self.tool_rounds, earlier)
        decision, memory = await self.strategy.decide(observation, memory, mind)
        notes = reading_notes(self.skills, mind.tool_calls)
        if mind.tool_calls:
            # Sorted, since a strategy's steps may run side by side.
            notes["tool_calls"] = sorted(mind.tool_calls, key=as_json)
        return decision.replace(author=self.name).noting(**notes), memory

    async def adecide(
        self,
        observation: Observation,
        memory: Memory | None = None,
        *,
        run: Run | None = None,
        seed: int | None = None,
    ) -> tuple[Decision, Memory]:
        """The async twin of `decide`."""
        if not isinstance(observation, Observation):
            raise InputError(f"{self.name} decides on an Observation. Make one with Observation.of(text).")
        memory = _copy({} if memory is None else memory, self.name)
        draw = secrets.token_hex(8) if seed is None else seed
        # With no turn to count, what is seen tells decisions apart. Else one seed would freeze a tool's result.
        moment = fingerprint(
            observation.text(), observation.public.moves, observation.action.schema(), memory
        )
        async with resources_of(run).open() as gateway:
            scope = Scope(gateway, Ledger(), ()).at(draw, "decide", self.name, moment)
            decision, memory = await take_turn(self, observation, memory, scope)
        return decision, _copy(memory, self.name)

    def decide(
        self,
        observation: Observation,
        memory: Memory | None = None,
        *,
        run: Run | None = None,
        seed: int | None = None,
    ) -> tuple[Decision, Memory]:
        """One decision with no environment, and the memory, as JSON, to pass back next time.

        Check `decision.valid` before using its value. A `run` records the calls and holds its limits. With a
        `seed` too, the same observation and memory replay the record. Without one, every draw is new.
        """
        return wait(self.adecide(observation, memory, run=run, seed=seed))

    def as_node(
        self,
        *,
        action: Action | None = None,
        others: Others | None = None,
        private: str = "",
        observe: Callable[[Any], Observation | str] | None = None,
        update: Update | None = None,
        on_invalid: Update | None = None,
        memory: str | None = None,
        run: Run | None = None,
        seed: int | None = None,
    ) -> Runnable[Any, Any]:
        """A node for your own LangGraph, under `invoke` or `ainvoke`.

        It reads the state's `messages` and adds its answer as an `AIMessage` with its name. The `others` are
        by default those who have spoken. For another state, `observe(state)` gives the situation or a whole
        observation, and `update(decision)` the update. `memory` names the state key that keeps its memory.
        An invalid decision raises `Unreadable`, unless `on_invalid(decision)` gives an update for it.
        """

        def view(situation: str, speakers: Sequence[str] = ()) -> Observation:
            present = speakers if others is None else others
            return Observation.of(situation, action=action, others=present, private=private, player=self.name)

        def say(decision: Decision) -> dict[str, Any]:
            # The value alone: the rest of the reply is reasoning, which may quote what is private.
            said = decision.value if isinstance(decision.value, str) else as_json(decision.value)
            return {"messages": [AIMessage(said, name=self.name)]}

        async def step(state: Any) -> dict[str, Any]:
            kept = _field(state, memory) if memory else None
            seen = observe(state) if observe else view(*_conversation(state, self.name))
            seen = view(seen) if isinstance(seen, str) else seen
            decision, kept = await self.adecide(seen, kept, run=run, seed=seed)
            write = (update or say) if decision.valid else on_invalid
            if write is None:
                raise Unreadable(
                    f"{self.name} gave no legal answer: {decision.invalid}."
                    " Pass on_invalid= to as_node to go on without one."
                )
            return {**write(decision), **({memory: kept} if memory else {})}

        # Wrong options are refused while the graph is built.
        view("")
        resources_of(run)
        return RunnableLambda(lambda state: wait(step(state)), step, name=self.name)


def _copy(memory: Memory, name: str) -> Memory:
    if not isinstance(memory, dict):
        raise InputError(f"The memory of {name} is a dict, not {type(memory).__name__}.")
    try:
        return dict(to_jsonable_python(memory))
    except PydanticSerializationError as error:
        raise InputError(f"The memory of {name} must be JSON: {error}") from None


def _conversation(state: Any, name: str) -> tuple[str, list[str]]:
    """The state's messages as text, and who has spoken besides `name`."""
    messages = convert_to_messages(_field(state, "messages") or [])
    if not messages:
        raise InputError(f"{name} found no 'messages' in the state. For another state, pass observe=.")
    # Later lines are indented, so that no message can pass for another speaker's.
    lines = [f"{_speaker(m)}: " + "\n  ".join(m.text.splitlines()) for m in messages if m.text]
    speakers = dict.fromkeys(_speaker(m) for m in messages if m.type in _SPEAKERS)
    return "\n".join(lines), [speaker for speaker in speakers if speaker != name]


def _speaker(message: BaseMessage) -> str:
    return message.name or _SPEAKERS.get(message.type, message.type)


def _field(state: Any, name: str) -> Any:
    return state.get(name) if isinstance(state, Mapping) else getattr(state, name, None)


def checked_name(name: str) -> str:
    if not isinstance(name, str) or not name:
        raise InputError(f"The first argument is a name, such as 'clerk', not {shorten(repr(name), 60)}.")
    return name


def checked_skills(owner: str, skills: Iterable[Skill]) -> tuple[Skill, ...]:
    held = tuple(skills) if isinstance(skills, Iterable) else (skills,)
    if not all(isinstance(skill, Skill) for skill in held):
        raise InputError("`skills` is a list of Skill objects. Use Skill.load(path) for a file.")
    for twin, count in Counter(skill.name for skill in held).items():
        if count > 1:
            raise InputError(f"{owner} has two skills named {twin!r}.")
    return held


def swapped(skills: Sequence[Skill], skill: Skill, shown: Skill | None) -> tuple[Skill, ...]:
    return tuple(filter(None, (shown if held.name == skill.name else held for held in skills)))


def note_skills(scope: Scope, skills: Sequence[Skill]) -> None:
    if skills:
        scope.note({"secondguess.skills": [f"{skill.name}@{skill.digest}" for skill in skills]})
