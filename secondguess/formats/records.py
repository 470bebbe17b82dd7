"""A task file of any format as a list of records, each a row or an object with named values."""

import re
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from secondguess.core.errors import InputError
from secondguess.core.files import MEGABYTE, decode, fault, read_bytes
from secondguess.formats.binary_tables import is_parquet, is_workbook, read_parquet, read_workbook
from secondguess.formats.json_records import JsonObject, YamlObject, read_records, read_yaml_values
from secondguess.formats.tables import Table, column_name, read_markdown_table, read_table
from secondguess.formats.values import listed

LIMIT = 100 * MEGABYTE
YAML_LIMIT = 2 * MEGABYTE
"""PyYAML parses in Python, and is too slow for more."""

_LIST_KEYS = ("evals", "examples", "tasks", "data", "tests")
_ABOUT_THE_FILE = ("name", "skill_name", "description", "version", "$schema")


@dataclass(frozen=True)
class Record:
    """The named values of one task. `place` is where it stands, as in "line 3"."""

    place: str
    pairs: Sequence[tuple[str, object]]


@dataclass(frozen=True)
class Records:
    """`header` is the place of a table's header. `key` held the list, beside the `other_keys`."""

    items: list[Record]
    header: str | None = None
    decimal_comma: bool = False
    key: str | None = None
    other_keys: list[str] = field(default_factory=list)


@contextmanager
def located(source: str, place: str) -> Iterator[None]:
    """Puts the file and the place before the message of an `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}, {place}: {error}") from None


def read_file(source: str, known: Container[str], questions: Container[str]) -> Records:
    """A table's header is found by its `known` names. An object with one of the `questions` keys is a task."""
    data = read_bytes(source, limit=LIMIT, what="task file")
    if is_workbook(data):
        return _from_table(read_workbook(data, source, known), "row")
    if is_parquet(data):
        return Records(_from_list(read_parquet(data, source), source, "row"))
    text = decode(data, source)
    if text is None:
        raise fault(source, None, "this is binary data or damaged text. Save the task file as UTF-8 text.")
    name = source.lower()
    # A table's title may start with a bracket too, as in "[draft] Week 3".
    if name.endswith((".json", ".jsonl", ".ndjson")) or (
        re.match(r'\s*(\[\s*)?\{\s*"', text) and not name.endswith((".yaml", ".yml"))
    ):
        items = [Record(f"line {line}", found.pairs) for line, found in read_records(text, source)]
        return _unwrapped(items, source, questions)
    if name.endswith((".yaml", ".yml")):
        if len(data) > YAML_LIMIT:
            raise fault(
                source, None, f"YAML is limited to {YAML_LIMIT // MEGABYTE} MB. Save it as JSON Lines."
            )
        # A comment that is meant as one has a space after its "#", unlike "issue #12" or "#### 18".
        document = read_yaml_values(text, source, lambda _, comment: bool(comment[1:2].strip()))
        values = document if isinstance(document, list) else [] if document is None else [document]
        return _unwrapped(_from_list(values, source, "item"), source, questions)
    is_markdown = name.endswith((".md", ".markdown")) or text.lstrip().startswith("|")
    table = read_markdown_table(text, source, known) if is_markdown else None
    return _from_table(table or read_table(text, source, known), "line")


def _from_table(table: Table, unit: str) -> Records:
    names = [name or f"column {number}" for number, name in enumerate(table.header.cells, 1)]
    items = [
        Record(f"{unit} {row.line}", [(name, row[i]) for i, name in enumerate(names)]) for row in table.rows
    ]
    # Spreadsheets that separate cells with semicolons write 0.5 as 0,5.
    return Records(items, f"{unit} {table.header.line}", decimal_comma=table.delimiter == ";")


def _from_list(values: Sequence[object], source: str, unit: str) -> list[Record]:
    items = []
    for number, value in enumerate(values, 1):
        if not isinstance(value, JsonObject):
            raise InputError(f"{source}, {unit} {number}: expected an object with keys, such as 'question'.")
        place = f"line {value.line}" if isinstance(value, YamlObject) else f"{unit} {number}"
        items.append(Record(place, value.pairs))
    return items


def _unwrapped(items: list[Record], source: str, questions: Container[str]) -> Records:
    """The list under one key, when the file is a single object that is no task itself."""
    if len(items) != 1 or any(column_name(key) in questions for key, _ in items[0].pairs):
        return Records(items)
    lists = [(key, value) for key, value in items[0].pairs if isinstance(value, list)]
    found = [(key, values) for key, values in lists if column_name(key) in _LIST_KEYS] or [
        (key, values) for key, values in lists if values and all(isinstance(v, JsonObject) for v in values)
    ]
    if len(found) > 1:
        raise fault(
            source, None, f"tasks could be under each of {listed(key for key, _ in found)}. Keep one."
        )
    if not found:
        return Records(items)
    [(key, values)] = found
    others = [name for name, _ in items[0].pairs if name != key and column_name(name) not in _ABOUT_THE_FILE]
    return Records(_from_list(values, source, "item"), key=column_name(key), other_keys=others)
