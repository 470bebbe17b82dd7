"""The checks in a rubric's YAML file."""

import warnings
from dataclasses import fields

from secondguess.core.check import Check
from secondguess.core.errors import InputError, shorten, unknown
from secondguess.core.files import MEGABYTE, read_text
from secondguess.core.spec import import_object
from secondguess.formats.checks import checked_pattern, read_arguments
from secondguess.formats.json_records import JsonObject
from secondguess.formats.records import located
from secondguess.formats.values import as_bool
from secondguess.formats.yaml_records import read_yaml_values

_SHAPE = "a name and one of pattern, function, question, equals and tool"


def read_checks(path: str) -> list[Check]:
    text = read_text(path, limit=MEGABYTE, what="rubric")
    entries = read_yaml_values(text, path, _may_be_cut)
    if isinstance(entries, JsonObject) and [key for key, _ in entries.pairs] == ["checks"]:
        entries = entries.pairs[0][1]
    if not isinstance(entries, list):
        raise InputError(f"{path}: expected a list of checks, each with {_SHAPE}.")
    checks = []
    for number, entry in enumerate(entries, 1):
        with located(path, f"check {number}"):
            checks.append(_read_check(entry))
    return checks


def _may_be_cut(key: str, comment: str) -> bool:
    return key == "pattern" or bool(comment[1:2].strip())


def _read_check(entry: object) -> Check:
    if not isinstance(entry, JsonObject):
        raise InputError(f"Expected {_SHAPE}, not {shorten(str(entry))!r}.")
    keys = [field.name for field in fields(Check)]
    texts = {}
    for key, value in entry.pairs:
        if key not in keys:
            raise unknown("key", key, keys)
        if key != "arguments":
            if not isinstance(value, str):
                raise InputError(f"The {key} must be text. Put it in single quotes.")
            texts[key] = str(value)
    if "\N{NO-BREAK SPACE}" in texts.get("pattern", ""):
        warnings.warn(
            f"The pattern of the check {texts.get('name')!r} has a no-break space, which matches no plain one.",
            stacklevel=2,
        )
    return Check(
        texts.get("name", ""),
        # A block scalar ends with a newline that is no part of the pattern.
        pattern=checked_pattern(texts["pattern"].removesuffix("\n")) if "pattern" in texts else None,
        function=import_object(texts["function"]) if "function" in texts else None,
        question=texts.get("question"),
        equals=texts["equals"].strip() if "equals" in texts else None,
        tool=texts["tool"].strip() if "tool" in texts else None,
        arguments=read_arguments(dict(entry.pairs).get("arguments")),
        expect=as_bool(texts.get("expect", "true"), "expect"),
    )
