"""The decision in what an app returned. No model is asked, and what could mean two things is no answer."""

import contextlib
import json
import re
from typing import Any

from pydantic import JsonValue
from pydantic.alias_generators import to_snake

from secondguess.core.actions import ActionSpace, Choice, FreeText, Structured, Text, fold
from secondguess.core.decision import Decision
from secondguess.core.errors import Unreadable, shorten
from secondguess.models import answers

ADVICE = "Give `output=`, a function from the app's result to its answer"
MOST_WORDS = 8
"""In a plain short answer. A longer reply is prose, which cannot be compared with a key."""

_ANSWER_FIELDS = {"final_answer", "decision", "verdict", "choice", "label", "result", "output", "response"}
_COMMENT_FIELDS = {
    "analysis", "citations", "comment", "confidence", "evidence", "explanation", "justification", "notes",
    "rationale", "reason", "reasoning", "sources", "steps", "thinking", "thought", "thoughts",
}  # fmt: skip
_FENCED = re.compile(r"```(?:\w*\n)?(.*)```", re.DOTALL)
_LABELLED = re.compile(r"[*#\s]*(?:the )?(?:final )?answer(?:\**:| is\b:?)(?:\*+\s)?\s*(.+)", re.IGNORECASE)
_BROKEN_JSON = re.compile(r"""\{\s*(["']|answer\b)""", re.IGNORECASE)
_MARKUP = " *_`\"'“”‘’"


def decide(said: str | None, action: ActionSpace, finish_reason: str | None) -> Decision:
    """`notes["unread"]` marks a whole reply that may hold an answer, and `notes["plain"]` a bare short one."""
    try:
        text = answers.read(said or "", FreeText(), finish_reason)
    except Unreadable as error:
        return Decision(invalid=str(error), text=answers.spoken(said or ""))
    with contextlib.suppress(Unreadable):
        return Decision(value=answers.read(text, action), text=text)
    try:
        decision = Decision(value=_in_text(text, action), text=text)
    except (Unreadable, RecursionError) as error:
        return Decision(invalid=f"{error}. {ADVICE}", text=text).noting(unread=True)
    return decision.noting(plain=True) if isinstance(action, Text) else decision


def _in_text(text: str, action: ActionSpace) -> Any:
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1].strip()
    try:
        value = json.loads(text, parse_constant=str)
    except ValueError:
        return _plain(text, action)
    if isinstance(action, Structured):
        return action.read(value)
    return _in_fields(value, action) if isinstance(value, dict) else _plain(text, action)


def _plain(text: str, action: ActionSpace) -> Any:
    if _BROKEN_JSON.search(text):
        return answers.read(text, action)
    if labelled := _LABELLED.fullmatch(text.rpartition("\n")[2]):
        text = labelled[1]
    if isinstance(action, Text):
        if "\n" in text or len(text.split()) > MOST_WORDS:
            raise Unreadable(f"{shorten(text)!r} is not a short answer")
        return action.read(text)
    with contextlib.suppress(Unreadable):
        return action.read(text)
    return action.read(text.lstrip(_MARKUP).rstrip(f"{_MARKUP}.!"))


def _in_fields(fields: dict[str, JsonValue], action: ActionSpace) -> Any:
    value = _relevant({to_snake(name): value for name, value in fields.items()}, action)
    if isinstance(value, dict):
        return _in_fields(value, action)
    return _plain(value.strip(), action) if isinstance(value, str) else action.read(value)


def _relevant(fields: dict[str, JsonValue], action: ActionSpace) -> JsonValue:
    """The field named as an answer, or the only one that is no comment, or the only option among them."""
    if "answer" in fields:
        return fields["answer"]
    values = [value for name, value in fields.items() if name not in _COMMENT_FIELDS]
    named = [value for name, value in fields.items() if name in _ANSWER_FIELDS]
    options = {fold(option) for option in action.options} if isinstance(action, Choice) else set()
    chosen = {fold(value): value for value in values if isinstance(value, str) and fold(value) in options}
    found = named or (values if len(values) == 1 else [*chosen.values()])
    if len(found) != 1 or len(chosen) > 1:
        raise Unreadable(f"it is not clear which field is the answer: {shorten(', '.join(fields))}")
    return found[0]
