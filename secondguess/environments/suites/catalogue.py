"""The suites by name, and the skills that come with them."""

import os
from collections.abc import Mapping
from pathlib import Path

from secondguess.core import registry, spec
from secondguess.core.errors import InputError, shorten
from secondguess.environments.task import Task, load_tasks
from secondguess.formats.choices import AnswerIs


def make_tasks(
    text: str, *, columns: Mapping[str, str] | None = None, answer_is: AnswerIs | None = None
) -> list[Task]:
    """The tasks of a file or, when there is no such file, of a suite such as `logic:each=10`."""
    suites = registry.names("suites")
    is_file = os.path.exists(text) and not os.path.isdir(text)
    if is_file or text.partition(":")[0].strip() not in suites:
        try:
            return load_tasks(text, columns=columns, answer_is=answer_is)
        except InputError as error:
            if os.path.exists(text) or any(mark in text.partition(":")[0] for mark in "./\\"):
                raise
            raise InputError(f"{error} The suites are: {', '.join(suites)}.") from None
    name, options = spec.parse(text)
    if columns or answer_is:
        raise InputError(
            f"--column and --answer-is describe a task file, and {name} is a suite. Leave them out."
        )
    suite = spec.build(name, registry.find("suites", name), options, {tuple[int, ...]: _whole_numbers})
    tasks: list[Task] = suite.tasks()
    return tasks


def task_source(text: str) -> str:
    """What a task file or a suite goes by, however it is spelt, edited or cut short, and wherever the project is."""
    if not os.path.exists(text) or os.path.isdir(text):
        return text.partition(":")[0].strip()
    path, here = Path(text).resolve(), Path.cwd().resolve()
    return (path.relative_to(here) if path.is_relative_to(here) else path).as_posix()


def shipped_skill(name: str) -> Path | None:
    """The folder of a suite's skill, with `SKILL.md` and `variants/`. None for any other name."""
    return Path(__file__).with_name("skills") / name if name in registry.BUILT_IN["suites"] else None


def _whole_numbers(text: str) -> tuple[int, ...]:
    try:
        return tuple(int(part) for part in text.split(","))
    except ValueError:
        raise InputError(f"Expected whole numbers, as in (2,4), not {shorten(text)!r}.") from None
