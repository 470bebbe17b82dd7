"""A program as a player: run once for each decision, with its model calls sent through the recorder."""

from __future__ import annotations

import asyncio
import os
import secrets
import shutil
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from weakref import WeakKeyDictionary

from langchain_core.language_models import BaseChatModel

from secondguess.agents.agent import checked_name, checked_skills, note_skills, swapped
from secondguess.core.decision import Decision, Memory
from secondguess.core.errors import InputError
from secondguess.core.observation import Observation, transcript
from secondguess.core.records import Call
from secondguess.core.skill import Skill
from secondguess.core.values import as_json, fingerprint
from secondguess.integrations.app import adapters, skill_files
from secondguess.integrations.command import process
from secondguess.integrations.command.calls import Calls
from secondguess.integrations.command.recorder import Recorder
from secondguess.models.model import Model, default_model
from secondguess.runtime.asking import question
from secondguess.runtime.gateway import Gateway, refusal
from secondguess.runtime.scope import Scope
from secondguess.runtime.vision import refuse_images

TIMEOUT = 300
ADVICE = "Have the program print its answer alone, and all else to stderr"
REUSED = (
    "The program is not run again for the episodes that it has finished. If you changed something that it reads,"
    " other than the files in its command and the scripts beside them, start a new run (--out DIR)."
)

_slots: WeakKeyDictionary[Gateway, asyncio.Semaphore] = WeakKeyDictionary()


@dataclass(frozen=True, init=False)
class Command:
    """A program that reads a task on stdin and prints its answer. It runs without a shell, in a fresh folder.

    `SECONDGUESS_SKILLS` names a folder with its skills, each as `NAME/SKILL.md`. Whatever it asks of OpenAI's
    or Anthropic's API is answered by `model` and recorded, and it is given no real key. Its tools really run.
    It may take `timeout` seconds, not counting its waits for the model.

    A crash, a hang or a flood of output gives an invalid decision with `notes["failed"]`. The other notes are
    those of an `App`.
    """

    name: str
    command: tuple[str, ...]
    model: Model
    skills: tuple[Skill, ...]
    timeout: float

    def __init__(
        self,
        name: str,
        command: str | Sequence[str | os.PathLike[str]],
        model: Model | str | BaseChatModel | None = None,
        *,
        skills: Sequence[Skill] = (),
        timeout: float = TIMEOUT,
    ) -> None:
        if not isinstance(timeout, int | float) or not timeout > 0:
            raise InputError(f"A command's timeout is a number of seconds above 0, not {timeout!r}.")
        vars(self).update(
            name=checked_name(name),
            command=process.arguments(command),
            model=Model.of(default_model() if model is None else model),
            skills=checked_skills(name, skills),
            timeout=timeout,
        )

    def swapping(self, skill: Skill, shown: Skill | None) -> Command:
        """A copy with `shown` in the place of `skill`, or with nothing there."""
        return replace(self, skills=swapped(self.skills, skill, shown))

    def calls(self, players: int) -> int | None:
        """None: only the program knows how many calls it will make, so a dry run does not start it."""
        return None

    async def act(self, observation: Observation, memory: Memory, scope: Scope) -> tuple[Decision, Memory]:
        refuse_images(observation, self.name)
        note_skills(scope, self.skills)
        asked = question(observation.text(), observation.action)["content"]
        task = transcript(observation.public.conversation, asked)
        version = process.version(self.command)
        episode = fingerprint(scope.address, self.model.identity, task, list(self.skills), version)
        calls = Calls(scope, self.model, episode, task + as_json(list(self.skills)))
        try:
            printed = await self._printed(task, calls)
        except process.Failed as error:
            decision = Decision(invalid=f"the program {error}").noting(failed=True)
            # A program that breaks down over a refusal was refused, and would be on every try.
            if refused := next(filter(refusal, calls.made.values()), None):
                decision = Decision(invalid=decision.invalid, call=refused.key)
        else:
            made = list(calls.made.values())
            quoted = [call for call in made if call.text.strip() == printed.strip()]
            last = (quoted or made)[-1] if made else None
            decision = adapters.decide(printed, observation.action, last.finish_reason if last else None)
            why = decision.invalid and decision.invalid.replace(adapters.ADVICE, ADVICE)
            decision = decision.replace(invalid=why, call=last.key if last else None)
        made = sorted(calls.made.values(), key=lambda call: (len(call.messages), call.key))
        notes = skill_files.reached(self.skills, made, task)
        if tools := [each for call in made for each in call.reply.get("tool_calls", ())]:
            notes["tool_calls"] = [{"name": each["name"], "args": each["args"]} for each in tools]
        return decision.replace(author=self.name).noting(**notes), memory

    async def _printed(self, task: str, calls: Calls) -> str:
        """From the record, if this version of the program has finished this episode before."""
        gateway = calls.scope.gateway
        key = fingerprint("command", calls.episode)
        if recorded := gateway.store.call(key):
            warnings.warn(REUSED, stacklevel=1)
            for noted in filter(None, map(gateway.store.call, recorded.reply["requests"])):
                await calls.send(noted)
            return recorded.text
        async with _slots.setdefault(gateway, asyncio.Semaphore(gateway.width())):
            gateway.refuse_if_stopped()
            printed = await self._run(task, calls)
        # A run that failed or went past the recorder is not kept, so that the next command tries it again.
        if calls.made:
            requests = {"requests": list(calls.made)}
            gateway.store.add_call(
                Call(key=key, model="command:run", messages=[], reply=requests, text=printed)
            )
        return printed

    async def _run(self, task: str, calls: Calls) -> str:
        # In letters and digits alone, the name stays whole in a path that a program rewrites.
        root = Path(tempfile.gettempdir()).resolve() / f"secondguess-{secrets.token_hex(8)}"
        recorder = Recorder(calls, root.name)
        root.mkdir(mode=0o700)
        try:
            (root / "work").mkdir()
            shutil.copytree(skill_files.folder(self.skills), root / "skills")
            async with recorder.listening() as origin:
                env = process.environment(self.model, origin, recorder.token, root / "skills")
                printed = await process.run(
                    self.command, task, root / "work", env, self.timeout, recorder.waiting
                )
        except process.Failed as error:
            # The program may only have passed on the recorder's refusal.
            raise recorder.stopped or process.Failed(recorder.neutral(str(error))) from None
        finally:
            shutil.rmtree(root, ignore_errors=True)
        if recorder.stopped:
            raise recorder.stopped
        return recorder.neutral(printed)
