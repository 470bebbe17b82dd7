"""Tasks from a CSV, TSV, JSON or JSON Lines file."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from string import ascii_lowercase

from secondguess.core.actions import Choice, fold
from secondguess.core.errors import InputError, Unreadable, shorten
from secondguess.core.files import MEGABYTE, fault, is_storable, read_text
from secondguess.core.json_records import JsonObject, read_records
from secondguess.core.tables import column_name, read_table
from secondguess.environments.task import Task

LIMIT = 100 * MEGABYTE

_FIELDS = {
    "id": "id",
    "context": "context",
    **dict.fromkeys(["question", "input", "prompt", "problem"], "question"),
    **dict.fromkeys(["answer", "target", "expected"], "answer"),
    **dict.fromkeys(["choices", "options"], "choices"),
}
_LABELLED = re.compile(r"\(?([A-Za-z])(?:\)|[.:]\s)(.+)", re.DOTALL)
_LABEL = re.compile(r"\(?([a-z])[).:]?")
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")

_Fields = Mapping[str, object]


def load_tasks(path: str | os.PathLike[str]) -> list[Task]:
    """The tasks of a file, in its order. A task without an id takes its position, counted from 1.

    Raises `InputError` with the file, the line and the cause for anything wrong or ambiguous.
    """
    source = os.fspath(path)
    text = read_text(source, limit=LIMIT, what="task file")
    records = _from_json(text, source) if _is_json(text, source) else _from_table(text, source)
    tasks: list[Task] = []
    lines: dict[str, int] = {}
    for line, fields in records:
        with _at(source, line):
            task = _task(fields, default_id=str(len(tasks) + 1))
            if task.id in lines:
                raise InputError(f"duplicate id {shorten(task.id, 40)!r}, first at line {lines[task.id]}.")
        lines[task.id] = line
        tasks.append(task)
    if not tasks:
        raise fault(source, None, "the file holds no tasks.")
    return tasks


@contextmanager
def _at(source: str, line: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise fault(source, line, str(error)) from None


def _is_json(text: str, source: str) -> bool:
    # A table's title may start with a bracket too, as in "[draft] Week 3".
    by_name = source.lower().endswith((".json", ".jsonl", ".ndjson"))
    return by_name or re.match(r'\s*(\[\s*)?\{\s*"', text) is not None


def _from_json(text: str, source: str) -> Iterator[tuple[int, _Fields]]:
    for line, record in read_records(text, source):
        with _at(source, line):
            places = _match([key for key, _ in record.pairs], "key")
        yield line, {field: record.pairs[place][1] for field, place in places.items()}


def _from_table(text: str, source: str) -> Iterator[tuple[int, _Fields]]:
    table = read_table(text, source, _FIELDS)
    with _at(source, table.header.line):
        places = _match(table.header.cells, "column")
    for row in table.rows:
        fields = {field: row[place] for field, place in places.items()}
        if table.delimiter == ";" and "answer" in fields:
            with _at(source, row.line):
                fields["answer"] = _with_decimal_point(fields["answer"], fields.get("choices", ""))
        yield row.line, fields


def _match(names: Sequence[str], kind: str) -> dict[str, int]:
    """The place of each field among the names of columns or keys."""
    places: dict[str, int] = {}
    for place, name in enumerate(names):
        field = _FIELDS.get(column_name(name))
        if field in places:
            pair = f"{names[places[field]].strip()!r} and {name.strip()!r}"
            raise InputError(f"the {kind}s {pair} both mean the {field}. Rename or remove one.")
        if field:
            places[field] = place
    if "question" not in places:
        raise InputError(f"no 'question' {kind} (or input, prompt, problem). Found: {_listed(names)}.")
    return places


def _with_decimal_point(answer: str, choices: str) -> str:
    """Spreadsheets that separate cells with semicolons write 0.5 as 0,5."""
    if not _DECIMAL_COMMA.fullmatch(answer) or answer in choices:
        return answer
    pointed = answer.replace(",", ".")
    if _THOUSANDS.fullmatch(answer):
        raise InputError(f"the answer {answer!r} is ambiguous. Write {pointed} or {answer.replace(',', '')}.")
    return pointed


def _task(fields: _Fields, default_id: str) -> Task:
    id_, question, context, answer = (
        _text(fields.get(field), field) for field in ("id", "question", "context", "answer")
    )
    if not question:
        raise InputError("the question is empty.")
    written = _options(fields.get("choices"))
    choices = _without_labels(written)
    if len(set(choices)) < len(choices):
        raise InputError(f"a choice appears twice in {_listed(written)}.")
    if choices and answer:
        answer = _chosen(answer, choices, written)
    return Task(
        id=id_ or default_id, question=question, context=context, choices=choices, answer=answer or None
    )


def _text(value: object, field: str) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if not isinstance(value, str):
        raise InputError(f"the {field} must be text or a number, not a list or an object.")
    if not is_storable(value):
        raise InputError(f"the {field} holds a NUL or half of a surrogate pair. Mend its \\u escapes.")
    return value.strip()


def _options(value: object) -> tuple[str, ...]:
    if isinstance(value, JsonObject):
        options = [f"{_text(label, 'label')}) {_text(text, 'choice')}".strip() for label, text in value.pairs]
        if _without_labels(tuple(options)) == tuple(options):
            raise InputError("the choices must be a list, or an object with the keys A, B, C in order.")
    elif isinstance(value, list):
        options = [_text(option, "choice") for option in value]
    else:
        cell = _text(value, "choices").removesuffix("|")
        options = [option.strip() for option in cell.split("|")] if cell else []
    if not all(options):
        raise InputError(f"a choice is empty in {_listed(options)}.")
    if len(options) == 1:
        raise InputError(f"only one choice, {_listed(options)}. Give two or more; in a cell, put | between.")
    return tuple(options)


def _without_labels(options: tuple[str, ...]) -> tuple[str, ...]:
    """Labels go only when they run A, B, C through all the options, so "E. coli" keeps its initial."""
    matches = [match for option in options if (match := _LABELLED.fullmatch(option))]
    letters = "".join(match[1].lower() for match in matches)
    if len(matches) == len(options) and ascii_lowercase.startswith(letters):
        return tuple(match[2].strip() for match in matches)
    return options


def _chosen(answer: str, choices: tuple[str, ...], written: tuple[str, ...]) -> str:
    """The text of the option that the answer names."""
    readings = set()
    with suppress(Unreadable):
        readings.add(Choice(choices).read(answer))
    if written != choices:
        # `Choice` has no labels for options that are letters themselves, but this file gave them some.
        folded = fold(answer)
        readings.update(text for text, option in zip(choices, written, strict=True) if fold(option) == folded)
        if label := _LABEL.fullmatch(folded):
            readings.update(choices[ascii_lowercase.index(label[1]) :][:1])
    if len(readings) == 1:
        return readings.pop()
    cause = "is both a label and another option's text in" if readings else "is not among the choices"
    raise InputError(f"the answer {shorten(answer, 40)!r} {cause} {_listed(written)}.")


def _listed(texts: Iterable[str]) -> str:
    return shorten(", ".join(map(repr, texts))) or "none"
