"""An app's agents and the messages between them, read from its calls as they are made.

A message is a reply of one agent that stands, word for word, in a later prompt of another. It is an input
like any other, so a replay can put another text in its place before that prompt is sent.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from secondguess.core.grouping import grouped
from secondguess.core.interventions import message_input
from secondguess.core.records import Call, Message
from secondguess.core.skill import Skill
from secondguess.integrations.app.skill_files import bodies_in, texts_in
from secondguess.integrations.app.subagents import Nesting
from secondguess.models.answers import spoken
from secondguess.runtime.inputs import Inputs

REMOVED = "(no message)"
"""In the place of a message that a replay removes. Some providers refuse an empty one."""

SHORT = 12
"""A reply of fewer characters, such as "yes", may stand in a prompt by chance."""

_STEP_OF_AN_AGENT = re.compile(
    r"|agent|model|tools|generate_structured_response|(pre|post)_model_hook|.*\.(before|after)_(model|agent)"
)


def member_name(nesting: Nesting) -> str | None:
    """Who calls from the app's own graph: the node, unless that is one of the steps of a prebuilt agent."""
    node = nesting.node.partition(":")[0]
    return nesting.agent or (None if _STEP_OF_AN_AGENT.fullmatch(node) else node)


@dataclass(frozen=True)
class _Reply:
    """`depth` is the length of the longest chain of replies that led to it."""

    member: str
    text: str
    depth: int
    nesting: Nesting

    def precedes(self, call: Nesting) -> bool:
        """Nodes that run side by side cannot hear each other, whichever of them ends first."""
        own = self.nesting
        return (own.hosts, own.step) != (call.hosts, call.step) or own.node == call.node


@dataclass
class _Member:
    heard: dict[str, list[str]] = field(default_factory=dict)
    skills: set[str] = field(default_factory=set)
    calls: set[str] = field(default_factory=set)
    depth: int = 0
    unsure: bool = False


_Place = tuple[int, int | None, int, int]
"""A stretch of a prompt: the message, its block if it has several, and where in that it starts and ends."""


class Members:
    """Used on the gateway's loop. `task` holds the texts that the app was given, which no agent wrote."""

    def __init__(self, skills: Sequence[Skill], task: Sequence[str], inputs: Inputs) -> None:
        self._skills, self._inputs = skills, inputs
        self._given = [text for text in (*task, *(skill.body for skill in skills)) if text]
        self._members: dict[str, _Member] = {}
        self._replies: list[_Reply] = []

    def hear(self, name: str, messages: Sequence[Message], at: Nesting) -> tuple[list[Message], int]:
        """Takes down whose replies a prompt holds. Gives the prompt as a replay wants it, and its depth."""
        member = self._members.setdefault(name, _Member())
        found = sorted(
            self._find(member, messages, at).items(),
            key=lambda each: (each[0][0], each[0][1] or 0, each[0][2]),
        )
        shown, others = {}, {}
        for place, reply in found:
            if reply.member != name:
                texts = member.heard.setdefault(reply.member, [])
                texts += [] if reply.text in texts else [reply.text]
                input = message_input(_numbered(reply.member, texts.index(reply.text)), name)
                text = self._inputs.text(input, reply.member, reply.text)
                shown[place], others[place] = REMOVED if text is None else text, ""
        # One who is only told what a skill says does not hold it.
        member.skills.update(bodies_in(self._skills, ["\n".join(texts_in(_edited(messages, others)))]))
        depth = 1 + max((reply.depth for _, reply in found), default=0)
        member.depth = min(member.depth or depth, depth)
        return _edited(messages, shown), depth

    def spoke(self, name: str, call: Call, depth: int, at: Nesting) -> None:
        """An agent speaks in its reply, and in the sentences that it gives a tool, such as a worker's brief."""
        self._members[name].calls.add(call.key)
        arguments = texts_in([asked["args"] for asked in call.reply.get("tool_calls", ())])
        for text in [spoken(call.text), *(text.strip() for text in arguments if " " in text.strip())]:
            self._replies += [_Reply(name, text, depth, at)] if text else []

    def notes(self, final: Call) -> dict[str, Any]:
        """For an app in which several agents spoke: each one's skills and inputs by sender, and who answered."""
        if len(self._members) < 2:
            return {}
        members = {
            name: {
                "skills": sorted(member.skills),
                "hears": {
                    sender: [message_input(_numbered(sender, n), name) for n in range(len(texts))]
                    for sender, texts in sorted(member.heard.items())
                },
                "unsure": member.unsure,
                "answers": final.key in member.calls,
            }
            for name, member in sorted(self._members.items(), key=lambda each: (each[1].depth, each[0]))
        }
        return {"members": members}

    def _find(self, member: _Member, messages: Sequence[Message], at: Nesting) -> dict[_Place, _Reply]:
        """Longer replies are looked for first, since one may quote another."""
        by_text = grouped([reply for reply in self._replies if reply.precedes(at)], lambda reply: reply.text)
        texts = {(n, block): text for n, m in enumerate(messages) for block, text in _blocks(m).items()}
        found: dict[_Place, _Reply] = {}
        free = {place: self._without_given(text) for place, text in texts.items()} if by_text else {}
        for text in sorted(by_text, key=lambda text: (-len(text), text)):
            replies = sorted(by_text[text], key=lambda reply: (reply.depth, reply.member))
            unsigned = []
            for (n, block), rest in free.items():
                for start in _starts(text, rest, messages[n]["role"]):
                    place = n, block, start, start + len(text)
                    free[n, block] = _blanked(free[n, block], start, len(text))
                    if signed := [reply for reply in replies if reply.member == messages[n].get("name")]:
                        found[place] = signed[0]
                    else:
                        unsigned.append(place)
            # Where agents said the very same, the latest to say it are taken for the senders.
            latest = replies[-len(unsigned) :]
            found |= {place: latest[min(n, len(latest) - 1)] for n, place in enumerate(unsigned)}
            member.unsure |= bool(unsigned) and len({reply.member for reply in replies}) > 1
        return found

    def _without_given(self, text: str) -> str:
        for given in self._given:
            # A reply that quotes the skill is a message all the same.
            if not any(given in reply.text and reply.text in text for reply in self._replies):
                text = text.replace(given, "\0" * len(given))
        return text


def _numbered(sender: str, earlier: int) -> str:
    return f"{sender}#{earlier + 1}" if earlier else sender


def _blanked(text: str, start: int, length: int) -> str:
    return text[:start] + "\0" * length + text[start + length :]


def _starts(reply: str, text: str, role: str) -> list[int]:
    if reply not in text:
        return []
    starts = [match.start() for match in re.finditer(rf"(?<!\w){re.escape(reply)}(?!\w)", text)]
    if len(reply) >= SHORT:
        return starts or [text.index(reply)]
    return starts if len(starts) == 1 and (role != "system" or text.strip() == reply) else []


def _blocks(message: Message) -> dict[int | None, str]:
    """A message's texts. Content that is one text has no block."""
    if isinstance(content := message["content"], str):
        return {None: content}
    texts = {n: block.get("text") if isinstance(block, dict) else block for n, block in enumerate(content)}
    return {n: text for n, text in texts.items() if isinstance(text, str)}


def _edited(messages: Sequence[Message], edits: dict[_Place, str]) -> list[Message]:
    """`edits` come in the order of the prompt."""
    edited = list(messages)
    for (n, block, start, end), new in reversed(edits.items()):
        old = _blocks(edited[n])[block]
        content: Any = old[:start] + new + old[end:]
        if block is not None:
            blocks = list(edited[n]["content"])
            blocks[block] = blocks[block] | {"text": content} if isinstance(blocks[block], dict) else content
            content = blocks
        edited[n] = edited[n] | {"content": content}
    return edited
