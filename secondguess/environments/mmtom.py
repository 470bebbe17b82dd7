"""The questions of MMToM-QA, in their text form."""

import os
import re
from dataclasses import replace
from pathlib import Path

from secondguess.core.actions import fold
from secondguess.core.errors import InputError, shorten
from secondguess.core.files import MEGABYTE, fault, is_storable, read_text
from secondguess.core.observation import Inquiry
from secondguess.environments.task import Task
from secondguess.environments.world import Question
from secondguess.formats.json_records import JsonObject, read_records
from secondguess.formats.tables import column_name

KINDS = ("1.1", "1.2", "1.3", "2.1", "2.2", "2.3", "2.4")
"""Types 1.x ask about a belief, and types 2.x about a goal."""

_FILE = "questions.jsonl"
_LIMIT = 100 * MEGABYTE
_ACTIONS = re.compile(r"Actions taken by ([^:\n]{1,100}):", re.IGNORECASE)
_QUESTION = re.compile(r"Question:", re.IGNORECASE)
_LABEL = re.compile(r"\(([a-z])\)", re.IGNORECASE)
_REQUEST = re.compile(r"Please respond with", re.IGNORECASE)
_CONDITION = re.compile(r"If (.+), which ", re.IGNORECASE)


def load_mmtom(path: str | os.PathLike[str]) -> list[Question]:
    """The questions of a JSON or JSON Lines file, or of a folder's questions.jsonl, numbered from 1.

    Each option is a hypothesis. Raises `InputError` with the file, the line and the cause of any fault.
    """
    source = os.fspath(Path(path, _FILE) if os.path.isdir(path) else path)
    questions: list[Question] = []
    for line, record in read_records(read_text(source, limit=_LIMIT, what="MMToM-QA file"), source):
        try:
            questions.append(_question(record, str(len(questions) + 1)))
        except InputError as error:
            raise fault(source, line, str(error)) from None
    if not questions:
        raise fault(source, None, "the file holds no questions.")
    return questions


def without_actions(question: Question) -> Question:
    """The same question, with the flat and the options but nothing of what the person did."""
    task, hidden = question.task, "(not shown)"
    context = task.context.removesuffix(question.inquiry.actions) + hidden
    return replace(
        question, task=task.replace(context=context), inquiry=replace(question.inquiry, actions=hidden)
    )


def _question(record: JsonObject, number: str) -> Question:
    text, answer, kind = (_field(record, key) for key in ("question", "answer", "question_type"))
    if answer.lower() not in ("a", "b"):
        raise InputError(f"the answer must be a or b, not {shorten(answer, 40)!r}.")
    if kind not in KINDS:
        raise InputError(f"the question_type must be one of {', '.join(KINDS)}, not {shorten(kind, 40)!r}.")
    flat, subject, rest = _split(_ACTIONS, text, "'Actions taken by NAME:'")
    actions, asked = _split(_QUESTION, rest, "'Question:' after the actions")
    stem, *labelled = (part.strip() for part in _LABEL.split(_REQUEST.split(asked)[0]))
    options = labelled[1::2]
    if [label.lower() for label in labelled[::2]] != ["a", "b"] or not all(options):
        raise InputError("the question must end with two options, as in '(a) ... (b) ...'.")
    if fold(options[0]) == fold(options[1]):
        raise InputError("the two options are the same.")
    condition = _CONDITION.match(stem)
    context = f"{flat}\nSuppose that {condition[1]}." if condition else flat
    task = Task(
        id=number,
        context=f"{flat}\nActions taken by {subject}: {actions}",
        question=stem,
        choices=tuple(options),
        answer=options["ab".index(answer.lower())],
    )
    return Question(kind, task, Inquiry(subject, {option: option for option in options}, context, actions))


def _field(record: JsonObject, key: str) -> str:
    values = [value for name, value in record.pairs if column_name(name) == column_name(key)]
    if len(values) != 1:
        raise InputError(f"the key {key!r} {'appears twice' if values else 'is missing'}.")
    if not isinstance(values[0], str) or not is_storable(values[0]):
        raise InputError(f"the {key} must be plain text or a number.")
    return values[0].replace("\xa0", " ").strip()


def _split(mark: re.Pattern[str], text: str, what: str) -> list[str]:
    parts = [part.strip() for part in mark.split(text)]
    if len(parts) != mark.groups + 2 or not all(parts):
        raise InputError(f"the question must hold one {what}, with text before and after it.")
    return parts
