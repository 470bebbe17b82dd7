"""Checks from files: a rubric's YAML, skill-creator's assertions, promptfoo's expectations, expected tool calls."""

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from os import PathLike

from pydantic import JsonValue

from secondguess.core.check import Check
from secondguess.core.errors import InputError, shorten, unknown
from secondguess.core.files import MEGABYTE, read_text
from secondguess.core.spec import import_object
from secondguess.formats.json_records import JsonObject, read_yaml_values
from secondguess.formats.records import located
from secondguess.formats.values import as_bool, as_dict, as_json, as_text, from_cell, is_empty, listed

_KINDS = ("equals", "contains", "icontains", "regex", "llm-rubric", "grade")
# For promptfoo, a prefix that it does not know is part of a bare value, as in "Note: closed".
_OTHER_KINDS = re.compile(
    r"(is|i?contains|similar|model-graded|context|rouge|perplexity|trace|trajectory|tool-call)-[a-z0-9-]+"
    r"|starts-with|answer-relevance|g-eval|select-best|max-score|search-rubric|finish-reason|word-count"
    r"|conversation-relevance|skill-used|javascript|python|ruby|fn|eval|file|webhook|similar|factuality|classifier"
    r"|moderation|guardrails|levenshtein|bleu|gleu|meteor|perplexity|latency|cost"
)
_PREFIX = re.compile(r"([a-z][a-z0-9-]*)(?:\([\d.]+\))?(?::(.*))?", re.DOTALL)
_STATEMENT_KEYS = ("text", "description", "assertion", "check", "criterion", "statement", "name")

MOST_CHECKS = 50

Rubric = Sequence[Check] | str | PathLike[str]


def read_rubric(rubric: Rubric) -> tuple[Check, ...]:
    checks = tuple(read_checks(str(rubric)) if isinstance(rubric, str | PathLike) else rubric)
    source = f"{rubric}: " if isinstance(rubric, str | PathLike) else ""
    if not 1 <= len(checks) <= MOST_CHECKS or not all(isinstance(check, Check) for check in checks):
        raise InputError(f"{source}A rubric is a list of 1 to {MOST_CHECKS} checks.")
    names = [check.name for check in checks]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"{source}Two checks are named {name!r}.")
    return checks


def statement_check(value: object) -> Check:
    """One of skill-creator's assertions: a sentence, or an object that holds one."""
    members = as_dict(value)
    kind = as_text(members.get("type"), "type")
    if "value" in members and kind.replace("_", "-").removeprefix("not-") in _KINDS:
        return promptfoo_check(value, {})
    if members:
        value = next((members[key] for key in _STATEMENT_KEYS if not is_empty(members.get(key))), None)
    statement = as_text(value, "assertion")
    if not statement:
        raise InputError(f"an assertion has no 'text'. Write it as a sentence. Its keys: {listed(members)}.")
    return Check(shorten(statement), question=f"Is this statement true of the reply?\n{statement}")


def description_check(description: str) -> Check:
    return Check("expected output", question=f"Does the reply fit this description?\n{description}")


def promptfoo_check(value: object, variables: Mapping[str, str]) -> Check:
    """A cell such as `icontains: tin`, or an object with a `type` and a `value`."""
    if isinstance(value, JsonObject):
        members = as_dict(value)
        kind, operand = as_text(members.get("type"), "type").replace("_", "-"), members.get("value")
    else:
        kind, operand = "equals", as_text(value, "expectation")
        if match := _PREFIX.fullmatch(operand):
            prefix = match[1].removeprefix("not-")
            # Alone, a word such as "python" or "cost" is an answer, while "is-json" is a kind.
            if (prefix in _KINDS or _OTHER_KINDS.fullmatch(prefix)) and (
                match[2] is not None or "-" in prefix
            ):
                kind, operand = match.groups()
    positive = kind.removeprefix("not-")
    if positive not in _KINDS:
        raise InputError(
            f"the kind of check {shorten(kind, 30)!r} is not supported. Use {', '.join(_KINDS[:-1])}."
        )
    text = re.sub(
        r"\{\{ *(\w+) *\}\}", lambda m: _variable(m[1], variables), as_text(operand, "check's value")
    )
    if not text or text.startswith("file://"):
        raise InputError(f"the check {kind!r} needs its value written out.")
    name, expect = shorten(f"{kind}: {text}"), kind == positive
    if positive == "equals":
        return Check(name, equals=text, expect=expect)
    if positive in ("llm-rubric", "grade"):
        return Check(name, question=f"Does the reply meet this criterion?\n{text}", expect=expect)
    pattern = checked_pattern(text) if positive == "regex" else re.escape(text)
    return Check(name, pattern=f"(?i){pattern}" if positive == "icontains" else pattern, expect=expect)


def looks_like_check(text: str) -> bool:
    return text.removeprefix("not-").startswith(tuple(f"{kind}:" for kind in _KINDS))


def tool_check(tool: object, arguments: object) -> Check:
    name = as_text(tool, "tool")
    return Check(f"calls {name}", tool=name, arguments=read_arguments(arguments))


def read_arguments(value: object) -> dict[str, JsonValue] | None:
    if is_empty(value):
        return None
    arguments = as_json(from_cell(value))
    if not isinstance(arguments, dict):
        raise InputError('the arguments must be an object, such as {"city": "Lima"}.')
    return arguments


def checked_pattern(pattern: str) -> str:
    if "\b" in pattern:
        shown = shorten(pattern.replace("\b", r"\b").replace("'", "''"))
        raise InputError(
            "the pattern holds a backspace, which is what \\b means between double quotes. "
            f"In YAML, use single quotes: '{shown}'. In JSON, write \\\\b."
        )
    return pattern


def named_apart(checks: Iterable[Check]) -> tuple[Check, ...]:
    """The checks without repeats, and with a number after a name that is taken."""
    seen: list[Check] = []
    named: dict[str, Check] = {}
    for check in checks:
        if check not in seen:
            seen.append(check)
            name = f"{check.name} ({len(seen)})" if check.name in named else check.name
            named[name] = replace(check, name=name)
    return tuple(named.values())


def _variable(name: str, variables: Mapping[str, str]) -> str:
    if name not in variables:
        raise InputError(f"a check uses the variable {name!r}, which the task does not have.")
    return variables[name]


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
