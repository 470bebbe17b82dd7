"""The options of `audit` and `audit_game`. A field here is a flag, a key of an experiment file and a keyword."""

from typing import Annotated

from pydantic import Field

from secondguess.core.skill import Preload
from secondguess.evaluators.evaluator import Flag, Options, TextOrObject

Judge = Annotated[TextOrObject, Flag("MODEL"), Field(description="The model that judges. [default: --model]")]
Holder = Annotated[
    TextOrObject,
    Flag("NAME"),
    Field(description="The member who holds the skill, or several, as A,B. [default: the first]"),
]
Control = Annotated[bool, Field(description="Test on built-in cases that the model can name its skills.")]


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


class AuditOptions(Options):
    preload: Preload | None = None
    """What is in the prompt from the start. The agent can read the rest. [default: body]"""
    conditions: Annotated[list[str] | None, Flag("A,B", read=_names)] = None
    """Run only these conditions, and none. [default: all]"""
    variants: Annotated[TextOrObject, Flag("DIR")] = None
    """Holds paraphrase.md, misleading.md and irrelevant.md."""
    repeats: int = Field(2, ge=1)
    """Draws of each task, to tell influence from noise."""
    rubric: Annotated[TextOrObject, Flag("FILE")] = None
    """Yes-or-no checks on free-text output."""
    decision: Annotated[TextOrObject, Flag("MODULE:FUNCTION")] = None
    """Your function from an output to a decision."""
    detectors: bool = False
    """Score three guesses at reliance from one run, four with --judge."""
    judge: Judge = None
    holder: Holder = None
    control: Control = True
    stop_early: bool = False
    """Take the tasks in random order, and stop once the verdict is settled."""


class GameAuditOptions(Options):
    games: int = Field(10, ge=1)
    """Games with the skill. Each is played again without."""
    repeats: int = Field(2, ge=2)
    """Draws of each move, to tell influence from noise."""
    every_turn: bool = False
    """Play on from each turn. Calls grow with the square of the turns."""
    judge: Judge = None
    control: Control = True
