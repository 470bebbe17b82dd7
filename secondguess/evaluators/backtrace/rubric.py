"""A rubric: yes-or-no checks on an output, and the file that lists them."""

import warnings
from collections.abc import Sequence
from dataclasses import fields
from os import PathLike

from secondguess.core.check import Check
from secondguess.core.errors import InputError, shorten, unknown
from secondguess.core.files import MEGABYTE, read_text
from secondguess.core.spec import import_object
from secondguess.core.yaml_text import read_yaml

MOST_CHECKS = 50

_TRUTH = {"true": True, "yes": True, "false": False, "no": False}


Rubric = Sequence[Check] | str | PathLike[str]


def read_rubric(rubric: Rubric) -> tuple[Check, ...]:
    checks = tuple(_read_file(str(rubric)) if isinstance(rubric, str | PathLike) else rubric)
    source = f"{rubric}: " if isinstance(rubric, str | PathLike) else ""
    if not 1 <= len(checks) <= MOST_CHECKS or not all(isinstance(check, Check) for check in checks):
        raise InputError(f"{source}A rubric is a list of 1 to {MOST_CHECKS} checks.")
    names = [check.name for check in checks]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"{source}Two checks are named {name!r}.")
    return checks


def _read_file(path: str) -> list[Check]:
    entries = read_yaml(read_text(path, limit=MEGABYTE, what="a rubric"), path, as_text=True)
    if isinstance(entries, dict) and list(entries) == ["checks"]:
        entries = entries["checks"]
    if not isinstance(entries, list):
        raise InputError(
            f"{path}: expected a list of checks, each with a name and a pattern, function or question."
        )
    checks = []
    for number, entry in enumerate(entries, 1):
        try:
            checks.append(_read_check(entry))
        except InputError as error:
            raise InputError(f"{path}, check {number}: {error}") from None
    return checks


def _read_check(entry: object) -> Check:
    if not isinstance(entry, dict):
        raise InputError(f"Expected a name and a pattern, function or question, not {shorten(str(entry))!r}.")
    keys = [field.name for field in fields(Check)]
    for key, value in entry.items():
        if key not in keys:
            raise unknown("key", str(key), keys)
        if not isinstance(value, str):
            raise InputError(f"The {key} must be text. Put it in single quotes.")
    expect = _TRUTH.get(entry.get("expect", "true").strip().lower())
    if expect is None:
        raise InputError(f"expect is true or false, not {shorten(entry['expect'])!r}.")
    if "\N{NO-BREAK SPACE}" in entry.get("pattern", ""):
        warnings.warn(
            f"The pattern of the check {entry.get('name')!r} has a no-break space, which matches no plain one.",
            stacklevel=2,
        )
    return Check(
        entry.get("name", ""),
        # A block scalar ends with a newline that is no part of the pattern.
        pattern=entry["pattern"].removesuffix("\n") if "pattern" in entry else None,
        function=import_object(entry["function"]) if "function" in entry else None,
        question=entry.get("question"),
        expect=expect,
    )
