"""The suites by name, and the skills that come with them."""

import os
from pathlib import Path

from secondguess.core import spec
from secondguess.core.errors import InputError, shorten
from secondguess.environments.task import Task
from secondguess.environments.task_file import load_tasks

SUITES = {
    "logic": "secondguess.environments.suites.logic:Logic",
    "math": "secondguess.environments.suites.math500:Math",
}


def make_tasks(text: str) -> list[Task]:
    """The tasks of a file or, when there is no such file, of a suite such as `logic:each=10`."""
    is_file = os.path.exists(text) and not os.path.isdir(text)
    if is_file or text.partition(":")[0].strip() not in SUITES:
        try:
            return load_tasks(text)
        except InputError as error:
            if os.path.exists(text) or any(mark in text.partition(":")[0] for mark in "./\\"):
                raise
            raise InputError(f"{error} The suites are: {', '.join(SUITES)}.") from None
    name, options = spec.parse(text)
    suite = spec.build(name, spec.find("suite", name, SUITES), options, {tuple[int, ...]: _whole_numbers})
    tasks: list[Task] = suite.tasks()
    return tasks


def shipped_skill(name: str) -> Path | None:
    """The folder of a suite's skill, with `SKILL.md` and `variants/`. None for any other name."""
    return Path(__file__).with_name("skills") / name if name in SUITES else None


def _whole_numbers(text: str) -> tuple[int, ...]:
    try:
        return tuple(int(part) for part in text.split(","))
    except ValueError:
        raise InputError(f"Expected whole numbers, as in (2,4), not {shorten(text)!r}.") from None
