"""An agent: a model, a strategy, and what it was given to work with."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool

from secondguess.agents.arguments import checked_name, checked_skills, note_skills, swapped
from secondguess.agents.node import Action, Node, Others, Update, decide_standalone
from secondguess.core.decision import Decision, Memory
from secondguess.core.errors import InputError
from secondguess.core.observation import Observation
from secondguess.core.skill import Skill
from secondguess.core.sync import wait
from secondguess.core.values import as_json
from secondguess.graphs.baselines import Direct
from secondguess.graphs.mind import Mind
from secondguess.graphs.strategy import Compiled, Graph, Strategy
from secondguess.models.model import Model, default_model
from secondguess.runtime.run import Run
from secondguess.runtime.scope import Scope
from secondguess.runtime.skills import has_more, reading_notes
from secondguess.runtime.tool_loop import ROUNDS
from secondguess.runtime.tools import Tool, as_tools

_DIRECT = Direct()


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
        return await decide_standalone(self, observation, memory, run, seed)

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
        return Node(
            player=self,
            action=action,
            others=others,
            private=private,
            observe=observe,
            update=update,
            on_invalid=on_invalid,
            memory=memory,
            run=run,
            seed=seed,
        ).runnable()
