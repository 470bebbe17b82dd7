"""What a listener is told while a player decides, and how a growing reply is split into reasoning and answer."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from pydantic_core import from_json

from secondguess.core.actions import Schema
from secondguess.core.records import Call
from secondguess.models.answers import spoken

_ANSWER = re.compile(r'\{\s*"answer"\s*:\s*')
_MAY_OPEN = re.compile(r'(\{\s*("[answer]*"?\s*)?|</?[think]*|\ufffd+)$')


@dataclass(frozen=True)
class ChatEvent:
    """One thing that happened while a player answered. `author` is the agent at work.

    By `kind`, `text` is the name of a `step` or a `tool` that starts, a piece of `reasoning`, which is private, or
    a piece of the `answer`. After `retract`, the pieces of the answer so far do not count, as when a reply broke off.
    """

    kind: str
    text: str = ""
    author: str = ""


class ReplyStream:
    """Tells a listener of one call's reply. Unless it is `answering`, all of the reply is reasoning."""

    def __init__(
        self,
        listener: Callable[[ChatEvent], None] | None,
        schema: Schema | None,
        author: str,
        answering: bool,
    ) -> None:
        self._listener, self._schema, self._author, self._answering = listener, schema, author, answering
        self._told = {"reasoning": "", "answer": ""}

    def show(self, text: str) -> None:
        """`text` is the reply so far. An end that may be the start of a tag or of the answer is held back."""
        reasoning, answer = self._split(_MAY_OPEN.sub("", text))
        self._tell("reasoning", reasoning)
        self._tell("answer", answer)

    def end(self, call: Call) -> None:
        """The rest of the answer is left to whoever reads the decision, which may yet be invalid."""
        if self._listener is None:
            return
        if self._answering and not call.reply.get("tool_calls"):
            self._tell("reasoning", self._split(call.text)[0])
        else:
            self._tell("answer", "")
            self._tell("reasoning", _untagged(call.text))

    def _split(self, text: str) -> tuple[str, str]:
        said = spoken(text)
        thought = text[: text.rfind(said)] if said else text
        if self._schema is None:
            return _untagged(thought), said
        if not (opened := [*_ANSWER.finditer(said)]):
            return _untagged(text), ""
        value = None
        if self._schema.get("type") == "string":
            with suppress(ValueError):
                value = from_json(said[opened[-1].end() :], allow_partial="trailing-strings")
        return _untagged(thought + said[: opened[-1].start()]), value.strip() if isinstance(
            value, str
        ) else ""

    def _tell(self, kind: str, text: str) -> None:
        assert self._listener is not None
        told, self._told[kind] = self._told[kind], text
        if not text.startswith(told):
            told = ""
            if kind == "answer":
                self._listener(ChatEvent("retract", author=self._author))
        if text != told:
            self._listener(ChatEvent(kind, text[len(told) :], self._author))


def _untagged(text: str) -> str:
    return re.sub("</?think>", "", text).strip()
