"""A strategy's LangGraph context: the model, what the agent was given, and the place in the run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from langchain_core.tools import BaseTool

from secondguess.core.actions import ActionSpace
from secondguess.core.decision import Decision
from secondguess.core.skill import Skill
from secondguess.models.asking import ask, question, settle
from secondguess.models.gateway import Request
from secondguess.models.messages import system
from secondguess.models.model import Model
from secondguess.models.scope import Scope
from secondguess.models.tool_loop import ROUNDS, converse

# There is always a system message. Without one, some chat templates add their own, and a run with no skill
# would then differ in more than the skill.
ROLE = "You are a helpful assistant."

TOOLS = "You may call your tools before you answer."
SKILLS = "You have these skills. Use them where they apply."
SKILL = '<skill name="{name}">\n{text}\n</skill>'


@dataclass(frozen=True)
class Mind:
    """What a node thinks with. It is the one place where skills enter a prompt."""

    model: Model
    scope: Scope
    instructions: str = ""
    skills: tuple[Skill, ...] = ()
    tools: tuple[BaseTool, ...] = ()
    tool_rounds: int = ROUNDS

    async def ask(self, prompt: str, action: ActionSpace, *, reason: bool = False) -> Decision:
        """Ask in a fresh conversation. With `reason`, the model may write freely before its answer."""
        messages = [system(self._briefing()), question(prompt, action, reason)]
        if not self.tools:
            return await ask(self.scope, self.model, messages, action, reason=reason)
        request = Request(self.model, messages, action.schema(), reason)
        call = await converse(self.scope, request, self.tools, self.tool_rounds)
        return await settle(self.scope, call, action)

    def at(self, *steps: object) -> Mind:
        """The same mind at a further address, where the same prompt is an independent draw."""
        return replace(self, scope=self.scope.at(*steps))

    @contextmanager
    def step(self, name: str, **attributes: str | int | float | bool) -> Iterator[Mind]:
        """The mind at `name`, inside a span for that step. Attributes go under `secondguess.`."""
        with self.scope.at(name).span(name, "reason") as scope:
            mind = replace(self, scope=scope)
            mind.note(**attributes)
            yield mind

    def note(self, **attributes: str | int | float | bool) -> None:
        """Add attributes to the open span."""
        self.scope.note({f"secondguess.{name}": value for name, value in attributes.items()})

    def drafting(self) -> Mind:
        """The same mind with no tools, for thoughts that must not act on the world."""
        return replace(self, tools=())

    def imagine(self, other: str, model: Model | None = None) -> Mind:
        """Another player's mind, with none of this one's instructions, skills or tools."""
        return Mind(model or self.model, self.scope.at("as", other))

    def _briefing(self) -> str:
        skills = [
            SKILL.format(name=skill.name, text="\n\n".join(filter(None, [skill.description, skill.body])))
            for skill in self.skills
        ]
        tools = [TOOLS] if self.tools else []
        return "\n\n".join([self.instructions or ROLE, *tools, *([SKILLS, *skills] if skills else [])])
