"""Who wrote a piece: an earlier call, a tool, a skill, the user or the system prompt."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from secondguess.core.records import Call, Message, SpanId
from secondguess.evaluators.why.outcomes import folded, said
from secondguess.evaluators.why.pieces import Piece, texts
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

    def _near(self, span: SpanId | None) -> bool:
        own = self.traced.call.span
        return own is not None and span is not None and span.trace_id == own.trace_id

    @cached_property
    def calls(self) -> list[TracedCall]:
        place = next(place for place, each in enumerate(self.trace.calls) if each is self.traced)
        return [each for each in self.trace.calls[:place] if self._near(each.call.span)]

    @cached_property
    def _replies(self) -> list[tuple[TracedCall, str]]:
        return [(each, f" {folded(said(each.call))} ") for each in reversed(self.calls)]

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
        for earlier, reply in self._replies:
            for text, words in forms:
                telling = len(words) > _DISTINCTIVE or words == reply or role == "assistant"
                if telling and words in reply and not _had_read(earlier.call, words, role):
                    return Origin(
                        f"the message from {agent_of(earlier.call)}", earlier.call.span, earlier, text
                    )
        holding = [(run, words) for run, output in self._runs for _, words in forms if words in output]
        if role == "tool":
            return self._result(message, [run for run, _ in holding])
        for run, words in holding:
            # A tool that only echoes the user's words did not write them.
            before = [each.call for each in self.calls if each.start < run.start]
            if len(words) > _DISTINCTIVE and not any(_had_read(each, words, role) for each in before):
                return Origin(f"the result of {run.name}", run.span)
        sources = {"system": "the system prompt", "user": self.USER}
        return Origin(sources.get(role, "an earlier reply of the assistant"), call.span)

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


def _had_read(call: Call, words: str, role: Role) -> bool:
    """Whether the words already stood in a message of that role, so that a reply could only quote them."""
    held = (text for message in call.messages if role_of(message) == role for text in texts(message))
    return any(words in f" {folded(text)} " for text in held)
