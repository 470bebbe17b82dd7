"""The user's own app as a player: built anew for each decision, around a recording chat model."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

from langchain.agents.structured_output import StructuredOutputError
from langchain_core.exceptions import OutputParserException
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.errors import GraphRecursionError
from langgraph.graph import StateGraph
from pydantic import ValidationError

from secondguess.agents.agent import checked_name, checked_skills, note_skills, swapped
from secondguess.core.decision import Decision, Memory
from secondguess.core.errors import InputError, SecondguessError, shorten
from secondguess.core.observation import Observation, transcript
from secondguess.core.skill import Skill
from secondguess.integrations.app import adapters, guard, skill_files
from secondguess.integrations.app.chat import RecordingModel
from secondguess.integrations.app.invocation import (
    MOST_RESUMES,
    AppSettings,
    Build,
    Halt,
    Invocation,
    StillPaused,
)
from secondguess.models.model import Model, default_model
from secondguess.runtime.asking import question
from secondguess.runtime.scope import Scope
from secondguess.runtime.skills import skill_prompt, skill_tools
from secondguess.runtime.vision import refuse_images


@dataclass(frozen=True, init=False)
class App(AppSettings):
    """Any LangGraph app or LangChain runnable, as `build(chat_model, skills)` returns it.

    A tool runs only if `allow` names it. `stubs` maps a tool's name to the result to give in its place, or to
    a function of its arguments. A call of any other tool stops the run before the tool acts. `input(text)`
    makes the app's input from the task, and `output(result)` picks the answer; the defaults suit a `messages`
    state. `resume` is the reply to an interrupt, or a function of the interrupt's value. `context` and
    `config` are passed to each run.

    A decision's `notes` hold the skills whose body reached a prompt (`loaded`), their other `files` that did,
    and the `tool_calls` that the model asked for. Where several agents spoke, `members` says whom each heard.
    """

    def __init__(
        self,
        name: str,
        build: Build,
        model: Model | str | BaseChatModel | None = None,
        *,
        skills: Sequence[Skill] = (),
        allow: Sequence[str] = (),
        stubs: Mapping[str, Any] = MappingProxyType({}),
        input: Callable[[str], Any] | None = None,
        output: Callable[[Any], Any] | None = None,
        resume: Any = None,
        context: Any = None,
        config: RunnableConfig | None = None,
    ) -> None:
        _check_build(build)
        skills = checked_skills(checked_name(name), skills)
        if isinstance(allow, str) or not all(isinstance(tool, str) for tool in allow):
            raise InputError("`allow` is a list of tools' names, such as ['search'].")
        if not isinstance(stubs, Mapping) or not all(isinstance(tool, str) for tool in stubs):
            raise InputError("`stubs` maps tools' names to results, such as {'send_email': 'Sent.'}.")
        if any(map(inspect.iscoroutinefunction, stubs.values())):
            raise InputError("A stub is a result or a plain function, and cannot be async.")
        if both := sorted(set(allow) & set(stubs)):
            raise InputError(f"The tool {both[0]!r} is both allowed and stubbed. Choose one.")
        if not all(adapter is None or callable(adapter) for adapter in (input, output)):
            raise InputError("`input` and `output` are functions.")
        if not isinstance(config, Mapping | None):
            raise InputError("`config` is a LangChain config, such as {'configurable': {'user_id': 'u1'}}.")
        model = Model.of(default_model() if model is None else model)
        allow, stubs = tuple(allow), dict(stubs)
        super().__init__(name, build, model, skills, allow, stubs, input, output, resume, context, config)

    @staticmethod
    def folder(skills: Sequence[Skill]) -> Path:
        """A folder with `NAME/SKILL.md` and the other files of these skills alone. Its path is their hash."""
        return skill_files.folder(skill_files.as_written(skills))

    @staticmethod
    def prompt(skills: Sequence[Skill]) -> str:
        """Text for a system prompt, which gives each skill as far as its `preload` says."""
        return skill_prompt(skill_files.as_written(skills))

    @staticmethod
    def tools(skills: Sequence[Skill]) -> list[BaseTool]:
        """The tool `read_skill` for what `prompt` leaves out, if anything. It need not be allowed."""
        return [*skill_tools(skill_files.as_written(skills))]

    def swapping(self, skill: Skill, shown: Skill | None) -> App:
        """A copy with `shown` in the place of `skill`, or with nothing there."""
        return replace(self, skills=swapped(self.skills, skill, shown))

    def calls(self, players: int) -> int | None:
        """None: only the app knows how many calls it will make."""
        return None

    async def act(self, observation: Observation, memory: Memory, scope: Scope) -> tuple[Decision, Memory]:
        refuse_images(observation, self.name)
        note_skills(scope, self.skills)
        earlier = [message.content for message in observation.public.conversation]
        invocation = Invocation(self, scope, [_prompt(observation), *earlier])
        chat = RecordingModel(invocation)
        try:
            said = await invocation.run(self._answer(invocation, observation, chat))
        except (Exception, Halt) as error:
            invocation.raise_if_stopped()
            decision, call = Decision(invalid=self._why_invalid(error, invocation)), await invocation.last()
        else:
            invocation.raise_if_stopped()
            call = await invocation.last(said)
            decision = adapters.decide(said, observation.action, call.finish_reason)
        finally:
            invocation.stopped = invocation.stopped or Halt()
            invocation.subagents.close()
        task = transcript(observation.public.conversation, observation.text())
        notes = skill_files.reached(self.skills, invocation.calls, task)
        notes |= invocation.members.notes(call)
        if asked := invocation.tool_calls():
            notes["tool_calls"] = asked
        return decision.replace(author=self.name, call=call.key).noting(**notes), memory

    def _why_invalid(self, error: BaseException, invocation: Invocation) -> str:
        """What the model's replies brought about is an invalid decision. Any other failure is raised."""
        if isinstance(error, SecondguessError):
            raise error
        if isinstance(error, StillPaused):
            return f"the app was still paused after {MOST_RESUMES} replies"
        if invocation.calls and isinstance(error, GraphRecursionError):
            return "the app reached its limit of steps"
        # `with_structured_output` offers its class as a tool, and raises pydantic's error for bad arguments.
        offered = [each["name"] for each in invocation.tool_calls()]
        misfit = isinstance(error, ValidationError) and error.title in offered
        if misfit or (invocation.calls and isinstance(error, OutputParserException | StructuredOutputError)):
            return "the app could not parse the model's reply"
        raise InputError(f"{self.name} raised {type(error).__name__}: {shorten(str(error), 200)}") from error

    async def _answer(self, invocation: Invocation, seen: Observation, chat: BaseChatModel) -> str | None:
        guard.install()
        try:
            result = await invocation.finish(*await self._prepare(chat, seen), sync=False)
        except NotImplementedError:
            # Some middleware and checkpointers are sync only. What was done so far is replayed.
            invocation.restart()
            result = await invocation.finish(*await self._prepare(chat, seen), sync=True)
        free_text = seen.action.schema() is None
        output = self.output(result) if self.output else adapters.output_of(result, self.name, free_text)
        return adapters.as_text(output, self.name)

    async def _prepare(self, chat: BaseChatModel, observation: Observation) -> tuple[Runnable[Any, Any], Any]:
        app = await asyncio.to_thread(self.build, chat, skill_files.for_build(self.skills))
        if inspect.isawaitable(app):
            app = await app
        if isinstance(app, StateGraph):
            app = app.compile()
        if not isinstance(app, Runnable):
            raise InputError(
                f"The function that builds {self.name} must return a LangGraph app or a LangChain runnable,"
                f" not {type(app).__name__}."
            )
        conversation = observation.public.conversation
        prompt = _prompt(observation)
        if self.input:
            return app, self.input(transcript(conversation, prompt))
        return app, adapters.input_for(app, conversation, prompt, self.name)


def _prompt(observation: Observation) -> str:
    return str(question(observation.text(), observation.action)["content"])


def _check_build(build: object) -> None:
    wanted = "An app is given as a function of (chat_model, skills) that builds it"
    if not callable(build):
        raise InputError(f"{wanted}, not as a {type(build).__name__}.")
    try:
        inspect.signature(build).bind(None, None)
    except TypeError as error:
        raise InputError(f"{wanted}. Yours cannot be called so: {error}.") from None
