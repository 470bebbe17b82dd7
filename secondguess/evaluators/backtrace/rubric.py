"""A rubric: yes-or-no checks on an output, given in code or in a file."""

from collections.abc import Sequence
from os import PathLike

from secondguess.core.check import Check
from secondguess.core.errors import InputError
from secondguess.formats.checks import read_checks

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
