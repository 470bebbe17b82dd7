"""A conversation with any player, which keeps its messages with their roles and the player's memory."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Any

from langchain_core.messages import MessageLikeRepresentation

from secondguess.agents.agent import Agent
from secondguess.agents.catalogue import unaliased
from secondguess.agents.dialogue import Action, Others, answer_text, decide_once, observe_messages, recorded
from secondguess.core.decision import Decision, Memory
from secondguess.core.errors import InputError, Unreadable, shorten
from secondguess.core.observation import Observation
from secondguess.core.sync import wait
from secondguess.models.messages import assistant, user
from secondguess.runtime.player import Player
from secondguess.runtime.run import Run, resources_of
from secondguess.runtime.streaming import ChatEvent


class Conversation:
    """Talk with an agent, a team or an app. Each answer sees all earlier messages, tool calls and results too.

    `messages` and `memory` are JSON: pass them to a new `Conversation` to go on later. `decision` is the latest
    one. `action`, `others` and `private` are as in `Observation.of`, and `run` and `seed` as in `Agent.decide`.
    A message that gets no legal answer raises `Unreadable`, and like any failure leaves the history as it was.
    """

    def __init__(
        self,
        player: Player,
        *,
        action: Action | None = None,
        others: Others | None = None,
        private: str = "",
        messages: Sequence[MessageLikeRepresentation] = (),
        memory: Memory | None = None,
        run: Run | None = None,
        seed: int | None = None,
    ) -> None:
        if isinstance(player, type) or not (hasattr(player, "act") and hasattr(player, "name")):
            raise InputError(
                f"A conversation is with an Agent, a Team or an App, not {shorten(repr(player))}."
            )
        resources_of(run)
        self.player = player
        self.messages: list[dict[str, Any]] = recorded(messages)
        self.memory: Memory = {} if memory is None else memory
        self.decision: Decision | None = None
        self._view: dict[str, Any] = {"action": action, "others": others, "private": private}
        self._run, self._seed = run, seed
        self._answering = False
        self._observe([user("?")])

    def _observe(self, messages: list[dict[str, Any]]) -> Observation:
        return observe_messages(messages, self.player.name, **self._view)

    async def _exchange(self, text: str, listener: Callable[[ChatEvent], None] | None) -> str:
        if not isinstance(text, str) or not text.strip():
            raise InputError(f"A message is text that is not empty, not {shorten(repr(text))}.")
        if self._answering:
            raise InputError("The last message is still being answered. Wait for it, or close its stream.")
        self._answering = True
        try:
            messages = [*self.messages, *recorded([user(text)])]
            alone = isinstance(unaliased(self.player), Agent)
            self.decision, memory, tools = await decide_once(
                self.player, self._observe(messages), self.memory, self._run, self._seed, listener, alone
            )
        finally:
            self._answering = False
        if not self.decision.valid:
            raise Unreadable(f"{self.player.name} gave no legal answer: {self.decision.invalid}.")
        answer = answer_text(self.decision)
        self.messages, self.memory = [*messages, *tools, assistant(answer)], memory
        return answer

    async def asend(self, text: str) -> str:
        """The async twin of `send`."""
        return await self._exchange(text, None)

    def send(self, text: str) -> str:
        """The answer: text as it is, and any other value as JSON."""
        return wait(self.asend(text))

    async def astream(self, text: str) -> AsyncIterator[ChatEvent]:
        """The async twin of `stream`."""
        events: asyncio.Queue[ChatEvent | None] = asyncio.Queue()
        work = asyncio.create_task(self._exchange(text, events.put_nowait))
        work.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                yield event
            await work
        finally:
            work.cancel()
            await asyncio.gather(work, return_exceptions=True)

    def stream(self, text: str) -> Iterator[ChatEvent]:
        """The steps, tools and reasoning as they happen, and the answer in pieces as it is written."""
        events: Any = self.astream(text)

        async def take() -> ChatEvent | None:
            return await anext(events, None)

        async def close() -> None:
            await events.aclose()

        try:
            while event := wait(take()):
                yield event
        finally:
            wait(close())
