"""Who wrote a piece: an earlier call, a tool, a skill, the user or the system prompt."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Literal

from secondguess.core.records import Call, Message, SpanId
from secondguess.evaluators.why.outcomes import folded, said
from secondguess.evaluators.why.pieces import Conversation, Piece, texts
from secondguess.runtime.skills import READ_SKILL
from secondguess.traces.reading import ToolRun, Trace, TracedCall

Role = Literal["system", "user", "assistant", "tool"]

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
_DISTINCTIVE = 20
"""Characters. A shorter text may stand in two places by chance."""
_LABEL = 4
"""Words. An app names a sender so near before its message, as in `<message from="critic">` or "Critic said:"."""


def role_of(message: Message) -> Role:
    return _ROLES.get(message["role"], "user")


def agent_of(call: Call) -> str:
    return call.author or "an earlier call"


@dataclass(frozen=True)
class Origin:
    """`source` completes "in ...". `writer` is the call whose reply held the piece, as the words `written`."""

    source: str
    span: SpanId | None
    writer: TracedCall | None = None
    written: str = ""


@dataclass(frozen=True)
class History:
    """What came before one call, in its own trace."""

    traced: TracedCall
    trace: Trace

    USER = "the user's message"

    @cached_property
    def conversation(self) -> Conversation:
        return Conversation(self.traced.call)

    def _near(self, span: SpanId | None) -> bool:
        own = self.traced.call.span
        return own is not None and span is not None and span.trace_id == own.trace_id

    @cached_property
    def calls(self) -> list[TracedCall]:
        place = next(place for place, each in enumerate(self.trace.calls) if each is self.traced)
        return [each for each in self.trace.calls[:place] if self._near(each.call.span)]

    @cached_property
    def _replies(self) -> list[str]:
        return [f" {folded(said(each.call))} " for each in self.calls]

    @cached_property
    def _read(self) -> list[tuple[int, Role, str]]:
        """Each text of the earlier calls' input, with the place of the first call that read it."""
        first: dict[tuple[Role, str], int] = {}
        for place, each in enumerate(self.calls):
            for message in each.call.messages:
                for text in texts(message):
                    first.setdefault((role_of(message), text), place)
        return [(place, role, f" {folded(text)} ") for (role, text), place in first.items()]

    def _was_read(self, words: str, role: Role, calls: int) -> bool:
        """Whether the words stood where one of the first `calls` could only quote them.

        A user's or an assistant's message may pass on what a call read elsewhere. The others have an author.
        """
        passes_on = role in ("user", "assistant")
        return any(
            place < calls and (held == role or not passes_on) and words in text
            for place, held, text in self._read
        )

    @cached_property
    def _runs(self) -> list[tuple[ToolRun, str]]:
        runs = [run for run in self.trace.tools if self._near(run.span) and run.start <= self.traced.start]
        return [(run, f" {folded(run.output)} ") for run in reversed(runs)]

    def origin(self, piece: Piece) -> Origin:
        call = self.traced.call
        message = call.messages[piece.message]
        role = role_of(message)
        if piece.skill:
            return Origin(f"the skill {piece.skill}", call.span)
        # An app often puts a label before what it passes on, as in "Report: ...".
        forms = [(text, folded(text)) for text in (piece.text, piece.text.partition(": ")[2])]
        forms = [(text, f" {words} ") for text, words in forms if words]
        if found := max(self._writers(piece, forms), default=None):
            *_, place, text = found
            earlier = self.calls[place]
            return Origin(f"the message from {agent_of(earlier.call)}", earlier.call.span, earlier, text)
        holding = [(run, words) for run, output in self._runs for _, words in forms if words in output]
        if role == "tool":
            return self._result(message, [run for run, _ in holding])
        for run, words in holding:
            # A tool that only echoes the user's words did not write them.
            before = sum(each.start < run.start for each in self.calls)
            if len(words) > _DISTINCTIVE and not self._was_read(words, role, before):
                return Origin(f"the result of {run.name}", run.span)
        # ReAct agents, such as those of smolagents, hand a result back as a user's message with this label.
        answers = piece.message > 0 and role_of(call.messages[piece.message - 1]) == "assistant"
        if role == "user" and answers and "".join(texts(message)).lstrip().startswith("Observation:"):
            return Origin("the result of a tool", call.span)
        sources = {"system": "the system prompt", "user": self.USER}
        return Origin(sources.get(role, "an earlier reply of the assistant"), call.span)

    def _writers(self, piece: Piece, forms: list[tuple[str, str]]) -> Iterator[tuple[bool, int, int, str]]:
        """The calls that may have written a piece, the likeliest as the greatest.

        Agents repeat each other, so the piece alone cannot tell. Each has whether its whole reply stands there
        under its author's name, the length of the text that it shares around the piece, its place, and its words.
        """
        role = role_of(self.traced.call.messages[piece.message])
        holders = [
            (place, *form) for place, reply in enumerate(self._replies) for form in forms if form[1] in reply
        ]
        if not holders:
            return
        segments = self.conversation.segments(piece.message)
        end = 1 + [each.piece for each in segments].index(piece.input.name)
        head, tail = (
            folded("".join(each.text for each in part)).split() for part in (segments[:end], segments[end:])
        )
        for place, text, words in holders:
            reply, author = self._replies[place], folded(self.calls[place].call.author or "")
            before, shared = _around(words, head, tail, reply)
            label = " ".join(before[-_LABEL - author.count(" ") :])
            # An assistant's own message holds the text of its reply, and not the tool calls that follow.
            whole = shared == reply or (
                role == "assistant" and shared == f" {folded(self.calls[place].call.text)} "
            )
            named = shared == reply and bool(author) and f" {author} " in f" {label} "
            # A word or two beside a quotation may agree by chance.
            own = shared if whole or len(shared) > len(words) + _DISTINCTIVE else words
            if named or ((whole or len(own) > _DISTINCTIVE) and not self._was_read(own, role, place + 1)):
                yield named, len(own), place, text

    def _result(self, message: Message, holding: list[ToolRun]) -> Origin:
        call, id = self.traced.call, message.get("tool_call_id")
        asked = {each["id"]: each for m in call.messages for each in m.get("tool_calls", [])}.get(id, {})
        name = asked.get("name") or message.get("name")
        runs = [run for run, _ in self._runs if id and run.call_id == id]
        runs += [run for run in holding if name in (None, run.name)]
        span = runs[0].span if runs else call.span
        if name == READ_SKILL and "skill" in asked.get("args", {}):
            return Origin(f"the skill {asked['args']['skill']}", span)
        return Origin(f"the result of {name or (runs[0].name if runs else 'a tool')}", span)


def _around(words: str, head: list[str], tail: list[str], reply: str) -> tuple[list[str], str]:
    """The longest stretch around the words that a message shares with a reply, after the words before it.

    The message is `head`, which ends in the words, and `tail`.
    """
    own = words.split()
    head = head[: -len(own)] if head[-len(own) :] == own else []
    back = ahead = 0
    start = -1
    while (start := reply.find(words, start + 1)) >= 0:
        left = _agreeing(reversed(head), reversed(reply[:start].split()))
        right = _agreeing(tail, reply[start + len(words) :].split())
        back, ahead = max((back, ahead), (left, right), key=sum)
    cut = len(head) - back
    return head[:cut], f" {' '.join([*head[cut:], *own, *tail[:ahead]])} "


def _agreeing(one: Iterable[str], other: Iterable[str]) -> int:
    """The number of words with which both begin."""
    return sum(takewhile(bool, map(str.__eq__, one, other)))
