"""Competition problems from the user's MATH-500 file."""

import itertools
import random
import re
from dataclasses import dataclass
from typing import ClassVar

from pydantic import JsonValue

from secondguess.core.actions import ActionSpace, Text
from secondguess.core.equivalence import quantity, same_answer, unformatted
from secondguess.core.errors import InputError
from secondguess.core.values import fingerprint
from secondguess.environments.suites import grader
from secondguess.environments.task import Task, task_of
from secondguess.formats.records import located
from secondguess.formats.tasks import read_tasks

_LEVEL = re.compile(r"(?:level )?(\d{1,3})", re.IGNORECASE)
_TEXT = re.compile(r"\\(?:text(?:bf|rm|it)?|mbox|mathrm)\s*\{([^{}]*)\}")
_BASE = re.compile(r"(?<![\w.^\\])\d[\dA-F]*\}?_\{?\s*(\d+)")


@dataclass(frozen=True)
class Expression(Text):
    """Mathematics in LaTeX. Two answers are one decision when they are exactly equal."""

    latex: ClassVar[bool] = True

    def describe(self) -> str:
        return "the final answer alone, as a string of LaTeX with each backslash doubled"

    def read(self, value: JsonValue) -> str:
        # Python writes a small float as 1e-07, which in LaTeX is e minus 7.
        text = super().read(value)
        return re.sub(r"^(-?[\d.]+)[eE]\+?(-?)0*(\d+)$", r"\1 \\times 10^{\2\3}", text)

    def same(self, a: str, b: str) -> bool:
        if a == b:
            return True
        plain = x, y = _without_markup(a), _without_markup(b)
        # math-verify drops units and bases, and reads a word as a product of letters.
        if (quantity(x) and quantity(y)) or all(re.fullmatch(r"[A-Za-z]{4,}|(?i:yes|no)", z) for z in plain):
            return same_answer(x, y)
        if _TEXT.search(a + b) and all(re.fullmatch(r"\(?[A-Za-z]+\)?", z) for z in plain):
            return same_answer(x, y)
        bases = [_BASE.findall(text) for text in plain]
        return (bases[0] == bases[1] or not all(bases)) and grader.equal(a, b)


def _without_markup(latex: str) -> str:
    text = re.sub(r"^\\boxed\{(.*)\}$|^\$(.*)\$$|^\\\((.*)\\\)$", r"\1\2\3", latex)
    text = re.sub(r"\^\s*(\\circ|\{\\circ\})", "°", _TEXT.sub(r" \1", text))
    text = re.sub(r",\\!\s*|\{,\}", ",", text)
    return unformatted(re.sub(r"\\[ ,;]|~", " ", re.sub(r"\\(?=[$%])", "", text)))


class MathTask(Task):
    level: int

    @property
    def space(self) -> ActionSpace:
        return Expression()


@dataclass(frozen=True)
class Math:
    """Competition problems from your MATH-500 file, drawn evenly from its levels.

    `problems` is how many to take, by default all. `seed` sets their order within a level.
    """

    file: str | None = None
    problems: int | None = None
    seed: int = 0

    def tasks(self) -> list[Task]:
        """The levels take turns until each runs out, so that the first N tasks are as even as can be."""
        if not self.file:
            raise InputError("The math suite needs your copy of MATH-500. Write math:file=PATH.")
        by_level: dict[int, list[Task]] = {}
        for task in _load(self.file):
            by_level.setdefault(task.level, []).append(task)
        for level, tasks in by_level.items():
            random.Random(fingerprint("math", self.seed, level)).shuffle(tasks)
        laps = itertools.zip_longest(*(by_level[level] for level in sorted(by_level)))
        ordered = [task for lap in laps for task in lap if task is not None]
        if self.problems is not None and not 1 <= self.problems <= len(ordered):
            raise InputError(f"In math, problems must be from 1 to {len(ordered)}, not {self.problems}.")
        grader.start()
        return ordered[: self.problems]


def _load(file: str) -> list[MathTask]:
    tasks = []
    # The data set's other keys are known, so they get no warning.
    for record in read_tasks(file, warn_unused=False):
        level = _LEVEL.fullmatch(str(record.unused.get("level")).strip())
        with located(file, record.place):
            if not level or record.answer is None:
                raise InputError("a problem needs an 'answer' and a 'level', such as 3.")
            tasks.append(MathTask(**dict(task_of(record)), level=int(level[1])))
    return tasks
