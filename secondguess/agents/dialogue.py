"""Deciding with no environment: messages as an observation, one recorded decision, and its answer as a stream."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import convert_to_messages
from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_jsonable_python

from secondguess.core.actions import ActionSpace, FreeText
from secondguess.core.decision import Decision, Memory
from secondguess.core.errors import InputError, shorten
from secondguess.core.observation import Observation, RecordedMessage
from secondguess.core.records import Message
from secondguess.core.values import as_json, fingerprint
from secondguess.models.messages import assistant, record, restore, system, user
from secondguess.runtime.budget import Ledger
from secondguess.runtime.player import Player, take_turn
from secondguess.runtime.run import Run, resources_of
from secondguess.runtime.scope import Scope
from secondguess.runtime.streaming import ChatEvent

Action = ActionSpace | type[BaseModel]
Others = Sequence[str] | Mapping[str, Action]
Listener = Callable[[ChatEvent], None]

RULES = "This is a conversation."
GO_ON = "It is your turn."


def recorded(messages: Any) -> list[Message]:
    """Messages in any of LangChain's forms, as JSON."""
    try:
        if isinstance(messages, str | Mapping):
            raise TypeError("they are not a list")
        return [*map(record, convert_to_messages(messages))]
    except (ValueError, TypeError, KeyError, NotImplementedError) as error:
        raise InputError(f"The messages cannot be read: {shorten(str(error), 200)}") from None


def observe_messages(
    messages: Sequence[Message], name: str, action: Action | None, others: Others | None, private: str
) -> Observation:
    """The view of `name`, who is to speak next.

    Its own model gets the messages with their roles. An imagined player gets only what was said aloud.
    """
    spoken = [(_speaker(m, name), text) for m in messages if _is_aloud(m) and (text := _text(m))]
    # Later lines are indented, so that no message can pass for another speaker's.
    lines = [f"{speaker}: " + "\n  ".join(text.splitlines()) for speaker, text in spoken]
    if others is None:
        others = dict.fromkeys((speaker for speaker, _ in spoken if speaker != name), FreeText())
    seen = Observation.of(RULES, action=action, others=others, private=private, player=name)
    earlier, message = [_as_heard(m, name) for m in messages], ""
    if earlier[-1]["role"] == "user" and isinstance(earlier[-1]["content"], str):
        message = earlier.pop()["content"]
    elif earlier[-1]["role"] not in ("user", "tool"):
        message = GO_ON
    public = replace(
        seen.public,
        history=lines[:-1],
        situation="".join(lines[-1:]),
        moves=[{speaker: text} for speaker, text in spoken],
        conversation=[RecordedMessage(**each) for each in earlier],
    )
    answers_one = any(speaker in seen.others for speaker, _ in spoken[-1:])
    return replace(seen, public=public, message=message, turn_taking=answers_one)


def _is_aloud(message: Message) -> bool:
    return message["role"] not in ("system", "tool") and not message.get("tool_calls")


def _speaker(message: Message, name: str) -> str:
    return str(message.get("name") or (name if message["role"] == "assistant" else message["role"]))


def _text(message: Message) -> str:
    return str(restore([user("") | {"content": message["content"]}])[0].text)


def _as_heard(message: Message, name: str) -> Message:
    """Another agent's words come as a user's, with its name, or the model would take them for its own."""
    if message["role"] == "system":
        return system(_text(message))
    if not _is_aloud(message):
        return {key: value for key, value in message.items() if key != "name" or message["role"] == "tool"}
    speaker, content = _speaker(message, name), message["content"]
    if speaker == name:
        return assistant(_text(message))
    if speaker == "user":
        return user(content)
    if message["role"] == "user" and not isinstance(content, str):
        return user("") | {"content": [{"type": "text", "text": f"{speaker}:"}, *content]}
    return user(f"{speaker}: {_text(message)}")


def answer_text(decision: Decision) -> str:
    """The value alone: the rest of the reply is reasoning, which may quote what is private."""
    return decision.value if isinstance(decision.value, str) else as_json(decision.value)


class _Answer:
    """Passes events on, and sees to it that the pieces of the answer add up to the decision."""

    def __init__(self, listener: Listener, author: str) -> None:
        self.listener, self.author, self.told = listener, author, ""

    def __call__(self, event: ChatEvent) -> None:
        if event.kind in ("answer", "retract"):
            self.told = self.told + event.text if event.kind == "answer" else ""
        self.listener(event)

    def end(self, answer: str) -> None:
        if not answer.startswith(self.told):
            self(ChatEvent("retract", author=self.author))
        if rest := answer[len(self.told) :]:
            self(ChatEvent("answer", rest, self.author))


async def decide_once(
    player: Player,
    seen: Observation,
    memory: Memory | None,
    run: Run | None,
    seed: int | None,
    listener: Listener | None = None,
    alone: bool = True,
) -> tuple[Decision, Memory, list[Message]]:
    """The decision, the memory, and the tool calls and results that led to it.

    The answer of a player that works `alone` is streamed as it is written, and a team's once it is settled.
    """
    memory = _copy({} if memory is None else memory, player.name)
    draw = secrets.token_hex(8) if seed is None else seed
    # With no turn to count, what is seen tells decisions apart. Else one seed would freeze a tool's result.
    moment = fingerprint(seen.text(), seen.public.moves, seen.action.schema(), memory, *seen.public.images)
    answer = listener and _Answer(listener, player.name)
    async with resources_of(run).open() as gateway:
        scope = Scope(gateway, Ledger(), (), listener=answer, answering=bool(answer) and alone)
        decision, memory = await take_turn(
            player, seen, memory, scope.at(draw, "decide", player.name, moment)
        )
        call = gateway.store.call(decision.call) if decision.call else None
    if answer:
        answer.end(answer_text(decision) if decision.valid else "")
    return decision, _copy(memory, player.name), _new_tool_messages(call.messages if call else [], seen)


def _new_tool_messages(sent: Sequence[Message], seen: Observation) -> list[Message]:
    def of_tools(messages: Sequence[Message]) -> list[Message]:
        return [each for each in messages if each["role"] == "tool" or each.get("tool_calls")]

    return of_tools(sent)[len(of_tools([each.model_dump() for each in seen.public.conversation])) :]


def _copy(memory: Memory, name: str) -> Memory:
    if not isinstance(memory, dict):
        raise InputError(f"The memory of {name} is a dict, not {type(memory).__name__}.")
    try:
        return dict(to_jsonable_python(memory))
    except PydanticSerializationError as error:
        raise InputError(f"The memory of {name} must be JSON: {error}") from None
