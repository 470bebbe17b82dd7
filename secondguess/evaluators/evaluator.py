"""An evaluator: its options, and one function. Its command, dry run and place in an experiment follow.

This file imports nothing heavy, and neither should one that defines a built-in evaluator: `--help` reads them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from secondguess.core.results import Result
from secondguess.core.values import Frozen
from secondguess.models.model import Model

if TYPE_CHECKING:
    from secondguess.runner.session import Session

R_co = TypeVar("R_co", bound=Result, covariant=True)
Models = Callable[[str | None], Model]
"""Gives the model of a name, or for None the command's own."""


@dataclass(frozen=True)
class Flag:
    """How an option is typed on the command line, where its name and type do not say: `Annotated[str, Flag()]`."""

    metavar: str | None = None
    name: str | None = None
    positional: bool = False
    separator: str | None = None


class Plan(Protocol[R_co]):
    """An evaluator's work once its input has been read and checked."""

    async def perform(self, session: Session) -> R_co: ...

    def most_calls(self) -> int | None:
        """With every reply repaired and nothing reused. None when that cannot be told."""


@dataclass(frozen=True)
class Context:
    """What an evaluator works with: the `session` in which it plays and scores, the models, and the seed."""

    session: Session
    model: Models
    seed: int


class Evaluator(Frozen):
    """Its fields are its options, with their descriptions as help, and its docstring says what it finds out."""

    async def run(self, context: Context) -> Result:
        """Do the work. The annotation of what it returns says how its stored results are read."""
        raise NotImplementedError

    def plan(self, models: Models, seed: int) -> Plan[Result]:
        """Override this in place of `run` to refuse bad input, and bound the calls, before any is made."""
        return _Unchecked(self, models, seed)

    def words(self, plan: Any, models: Models) -> Sequence[str]:
        """What names the default folder, after the command's own name."""
        return [models(None).name]

    def verify(self, result: Any) -> None:
        """Raise if a finished result is not what the options require."""


@dataclass(frozen=True)
class _Unchecked:
    evaluator: Evaluator
    models: Models
    seed: int

    def most_calls(self) -> None:
        return None

    async def perform(self, session: Session) -> Result:
        return await self.evaluator.run(Context(session, self.models, self.seed))
