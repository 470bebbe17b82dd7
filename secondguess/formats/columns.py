"""Which column or key of a task file holds which field."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_lowercase

from secondguess.core.errors import InputError, unknown
from secondguess.formats.json_records import JsonObject
from secondguess.formats.records import Record, Records
from secondguess.formats.tables import column_name
from secondguess.formats.values import as_dict, as_text, is_empty, listed

QUESTIONS = ("question", "input", "prompt", "problem")
_ANSWERS = ("answer", "target", "expected")
# A later group of names counts only when the record has none of an earlier group.
_NAMES: dict[str, list[tuple[str, ...]]] = {
    "id": [("id",)],
    "question": [QUESTIONS, ("query", "messages")],
    "instruction": [("instruction",)],
    "context": [("context",)],
    "passage": [("passage",)],
    "history": [("history",)],
    "choices": [("choices", "options")],
    "answer": [
        _ANSWERS,
        ("expectedoutput", "expectedanswer", "ideal", "answerkey", "correctanswer", "bestanswer"),
        ("label", "output"),
    ],
    "should_trigger": [("shouldtrigger",)],
    "tool": [("tool", "expectedtool")],
    "arguments": [("arguments", "expectedarguments")],
}
# Names as common as "history" or "output" could be a title, so they do not mark a header.
HEADER_NAMES = (
    *QUESTIONS, *_ANSWERS, "id", "context", "choices", "options",
    "instruction", "query", "should_trigger", "expected_output", "ideal", "__expected",
)  # fmt: skip
_ASSERTIONS = ("assertions", "expectations")
_PROMPTFOO = re.compile(r"__expected\d*|assert")
_OPTION = re.compile(r"(?:option|choice|answer)?([a-z])")


@dataclass(frozen=True)
class Layout:
    """What holds for the whole file: the user's `columns`, the `noun` for one, and its kind."""

    columns: Mapping[str, str]
    noun: str
    is_evals: bool
    lower_case_options: bool


@dataclass(frozen=True)
class Fields:
    """A record's values by field, with the `names` that they had in the file, and those left over."""

    values: dict[str, object]
    names: dict[str, str]
    options: list[tuple[str, object]]
    expected: list[object]
    assertions: list[object]
    unused: list[tuple[str, object]]

    def text(self, field: str) -> str:
        return as_text(self.values.get(field), field)


def checked_columns(columns: Mapping[str, str] | None) -> dict[str, str]:
    for field in columns or {}:
        if column_name(field) not in _NAMES:
            raise unknown("field", field, _NAMES)
    return {column_name(field): column_name(name) for field, name in (columns or {}).items()}


def layout_of(records: Records, source: str, columns: Mapping[str, str]) -> Layout:
    written = list(dict.fromkeys(name for record in records.items for name, _ in _flat(record, columns)))
    names = {column_name(name) for name in written}
    for field, name in columns.items():
        if name not in names:
            raise InputError(f"{source}: no column {name!r} for the {field}. Found: {listed(written, 200)}.")
    looks_like_evals = re.search(r"(^|[/\\])evals\.json$", source.lower()) or names.intersection(_ASSERTIONS)
    is_evals = records.key == "evals" or bool(looks_like_evals and names.isdisjoint(_ANSWERS))
    return Layout(
        columns,
        "column" if records.header else "key",
        is_evals,
        {"a", "b"} <= names and _answers_name_options(records, columns),
    )


def fields_of(record: Record, layout: Layout) -> Fields:
    pairs = _flat(record, layout.columns)
    left = dict(enumerate(pairs))
    fields = Fields({}, {}, [], [], [], [])

    def take(field: str, places: Sequence[int]) -> None:
        if len(places) > 1:
            pair = " and ".join(repr(pairs[place][0].strip()) for place in places[:2])
            raise InputError(
                f"the {layout.noun}s {pair} both mean the {field}. Pick one with --column {field}=NAME."
            )
        for place in places:
            fields.names[field], fields.values[field] = pairs[place]
            left.pop(place, None)

    def named(*names: str) -> list[int]:
        return [place for place, (name, _) in left.items() if _compact(name) in names]

    for field, wanted in layout.columns.items():
        take(field, [place for place, (name, _) in enumerate(pairs) if column_name(name) == wanted])
    if layout.is_evals:
        take("description", named("expectedoutput"))
        take("files", named("files"))
        fields.assertions.extend(left.pop(place)[1] for place in named(*_ASSERTIONS))
    for field, groups in _NAMES.items():
        # Beside an answer, a column "tool" with no arguments is a category.
        is_category = field == "tool" and "answer" in fields.values and not named(*_NAMES["arguments"][0])
        is_stray = field == "arguments" and "tool" not in fields.values
        if field not in layout.columns and not is_category and not is_stray:
            take(field, next(filter(None, (named(*group) for group in groups)), []))
    for place in [place for place, (name, _) in left.items() if _PROMPTFOO.fullmatch(column_name(name))]:
        fields.expected.append(left.pop(place)[1])
    if "choices" not in fields.values:
        for place, letter in _option_places(left, layout).items():
            fields.options.append((letter, left.pop(place)[1]))
    fields.unused.extend(left.values())
    return fields


def _compact(name: str) -> str:
    return re.sub(r"(?<=[a-z])[\s_-](?=[a-z])", "", column_name(name))


def _flat(record: Record, columns: Mapping[str, str]) -> list[tuple[str, object]]:
    """ARC nests its stem and choices in the question, and promptfoo its variables in `vars`."""
    pairs: list[tuple[str, object]] = []
    for name, value in record.pairs:
        if isinstance(value, JsonObject) and (
            name == "vars" or (name == "question" and "stem" in as_dict(value))
        ):
            stem = "stem" if "stem" in columns.values() else "question"
            pairs.extend((stem if key == "stem" else key, item) for key, item in value.pairs)
        else:
            pairs.append((name, value))
    return pairs


def _option_places(left: Mapping[int, tuple[str, object]], layout: Layout) -> dict[int, str]:
    """The columns that run A, B, C, with their letters."""
    places: dict[str, int] = {}
    for place, (name, _) in left.items():
        match = _OPTION.fullmatch(_compact(name))
        if match and (name.strip() != match[1] or layout.lower_case_options):
            if match[1] in places:
                raise InputError(f"two columns hold the option {match[1].upper()}. Rename or remove one.")
            places[match[1]] = place
    count = next((i for i, letter in enumerate(ascii_lowercase) if letter not in places), 26)
    return {places[letter]: letter.upper() for letter in ascii_lowercase[:count]} if count > 1 else {}


def _answers_name_options(records: Records, columns: Mapping[str, str]) -> bool:
    """Columns `a` and `b` may as well hold the terms of a sum, so the answers must show that they are options."""
    names = [columns["answer"]] if "answer" in columns else [n for group in _NAMES["answer"] for n in group]
    among = []
    for record in records.items:
        row = {_compact(name): value for name, value in record.pairs if not is_empty(value)}
        answer = next((row[name] for name in map(_compact, names) if name in row), None)
        options = {name: value for name, value in row.items() if len(name) == 1}
        if isinstance(answer, str) and answer.strip("(). ").lower() in options:
            return True
        among.append(answer in options.values())
    return all(among)
