"""The user's own app as a player: built anew for each decision, around a recording chat model."""

from __future__ import annotations

import asyncio
import inspect
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

from langchain_core.exceptions import OutputParserException
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.errors import GraphRecursionError
from langgraph.graph import StateGraph

from secondguess.agents.app import adapters, skill_files
from secondguess.agents.app.chat import Recording, profile_of
from secondguess.agents.app.home import on_app_loop
from secondguess.agents.app.visit import HERE, Halt, Place, Visit
from secondguess.agents.belongings import checked_name, checked_skills, note_skills, swapped
from secondguess.core.decision import Decision, Memory
from secondguess.core.errors import InputError, SecondguessError, shorten
from secondguess.core.observation import Observation
from secondguess.core.skill import Skill
from secondguess.core.values import as_json
from secondguess.models.asking import question, settle
from secondguess.models.messages import assistant, encodable
from secondguess.models.model import Model, default_model
from secondguess.models.scope import Scope

Build = Callable[[BaseChatModel, list[Skill]], Any]


@dataclass(frozen=True, init=False)
class App:
    """Any LangGraph app or LangChain runnable, as `build(chat_model, skills)` returns it.

    A tool runs only if `allow` names it. `stubs` maps a tool's name to the result to give in its place, or to
    a function of its arguments. A call of any other tool stops the run before the tool acts. `input(text)`
    makes the app's input from the task, and `output(result)` picks the answer; the defaults suit a `messages`
    state. A decision's `notes["loaded"]` names the skills whose body reached a prompt.
    """

    name: str
    build: Build
    model: Model
    skills: tuple[Skill, ...]
    allow: tuple[str, ...]
    stubs: Mapping[str, Any]
    input: Callable[[str], Any] | None
    output: Callable[[Any], Any] | None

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
        vars(self).update(
            name=name,
            build=build,
            model=Model.of(default_model() if model is None else model),
            skills=skills,
            allow=tuple(allow),
            stubs=dict(stubs),
            input=input,
            output=output,
        )

    @staticmethod
    def folder(skills: Sequence[Skill]) -> Path:
        """A folder with `NAME/SKILL.md` for these skills alone. Its path depends only on their text."""
        return skill_files.folder(skills)

    def swapping(self, skill: Skill, shown: Skill | None) -> App:
        """A copy with `shown` in the place of `skill`, or with nothing there."""
        return replace(self, skills=swapped(self.skills, skill, shown))

    def calls(self, players: int) -> int | None:
        """None: only the app knows how many calls it will make."""
        return None

    async def act(self, observation: Observation, memory: Memory, scope: Scope) -> tuple[Decision, Memory]:
        note_skills(scope, self.skills)
        text = question(observation.text(), observation.action)["content"]
        visit = Visit(self, scope)
        try:
            said = await on_app_loop(self._answer(visit, text, profile_of(self.model)))
        except (Exception, Halt) as error:
            visit.raise_if_stopped()
            decision = Decision(invalid=self._why_invalid(error, visit), call=(await visit.last()).key)
        else:
            visit.raise_if_stopped()
            call = await visit.last(said)
            decision = await settle(scope, call.replace(text=said, reply=assistant(said)), observation.action)
        finally:
            visit.close()
        loaded = skill_files.loaded(self.skills, visit.calls)
        return decision.replace(author=self.name).noting(loaded=loaded), memory

    def _why_invalid(self, error: BaseException, visit: Visit) -> str:
        """What the model's replies brought about is an invalid decision. Any other failure is raised."""
        if isinstance(error, SecondguessError):
            raise error
        if visit.calls and isinstance(error, GraphRecursionError):
            return "the app reached its limit of steps"
        if visit.calls and isinstance(error, OutputParserException):
            return "the app could not parse the model's reply"
        raise InputError(f"{self.name} raised {type(error).__name__}: {shorten(str(error), 200)}") from error

    async def _answer(self, visit: Visit, text: str, profile: Any) -> str:
        HERE.set(Place(visit))
        chat = Recording(visit, profile)
        app, given, config = await self._prepare(chat, text)
        try:
            result = await app.ainvoke(given, config)
        except NotImplementedError:
            # Some middleware and checkpointers are sync only. What was done so far is replayed.
            visit.start_again()
            app, given, config = await self._prepare(chat, text)
            result = await asyncio.to_thread(app.invoke, given, config)
        if isinstance(result, Mapping) and result.get("__interrupt__"):
            raise InputError(f"{self.name} paused to wait for a person. Build it without interrupts.")
        said = self.output(result) if self.output else adapters.output_of(result, self.name)
        return encodable(said if isinstance(said, str) else as_json(said))

    async def _prepare(self, chat: Recording, text: str) -> tuple[Runnable[Any, Any], Any, RunnableConfig]:
        app = await asyncio.to_thread(self.build, chat, list(self.skills))
        if inspect.isawaitable(app):
            app = await app
        if isinstance(app, StateGraph):
            app = app.compile()
        if not isinstance(app, Runnable):
            raise InputError(
                f"The function that builds {self.name} must return a LangGraph app or a LangChain runnable,"
                f" not {type(app).__name__}."
            )
        given = self.input(text) if self.input else adapters.input_for(app, text, self.name)
        thread = str(uuid.uuid4())
        return app, given, {"configurable": {"thread_id": thread, "session_id": thread}}


def _check_build(build: object) -> None:
    wanted = "An app is given as a function of (chat_model, skills) that builds it"
    if not callable(build):
        raise InputError(f"{wanted}, not as a {type(build).__name__}.")
    try:
        inspect.signature(build).bind(None, None)
    except TypeError as error:
        raise InputError(f"{wanted}. Yours cannot be called so: {error}.") from None
