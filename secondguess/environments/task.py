"""A single task is an environment of one turn."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

from pydantic import model_validator

from secondguess.core.actions import ActionSpace, Choice, FreeText, Text
from secondguess.core.decision import Decision
from secondguess.core.errors import InputError
from secondguess.core.observation import Private, Public
from secondguess.core.values import Frozen


class TaskState(Frozen):
    player: str
    over: bool = False
    right: bool = False


class Task(Frozen):
    """A question, with its choices and right answer if it has them. With neither, the output is free text.

    A right answer scores 1. Any other scores 0, as does an invalid one.
    """

    name: ClassVar[str] = "task"

    id: str
    question: str
    context: str = ""
    choices: tuple[str, ...] = ()
    answer: str | None = None

    @model_validator(mode="after")
    def _answer_is_legal(self) -> Self:
        space = self.space
        if self.answer is not None:
            space.read(self.answer)
        return self

    @property
    def prompt(self) -> str:
        """The context and the question, as a player sees them."""
        return "\n\n".join(filter(None, [self.context, self.question]))

    @property
    def space(self) -> ActionSpace:
        if self.choices:
            return Choice(self.choices)
        return FreeText() if self.answer is None else Text()

    def is_right(self, decision: Decision) -> bool | None:
        """None when the task has no right answer."""
        if self.answer is None:
            return None
        space = self.space
        return decision.valid and space.same(space.read(self.answer), decision.value)

    def start(self, players: Sequence[str], seed: int) -> TaskState:
        if len(players) != 1:
            raise InputError(f"A task takes 1 player, not {len(players)}.")
        return TaskState(player=players[0])

    def movers(self, state: TaskState) -> Sequence[str]:
        return [] if state.over else [state.player]

    def public(self, state: TaskState) -> Public:
        return Public(self.prompt, {state.player: self.space})

    def private(self, state: TaskState, player: str) -> Private:
        return Private()

    def action(self, state: TaskState, player: str) -> ActionSpace:
        return self.space

    def step(self, state: TaskState, decisions: Mapping[str, Decision]) -> TaskState:
        return state.replace(over=True, right=bool(self.is_right(decisions[state.player])))

    def scores(self, state: TaskState) -> Mapping[str, float]:
        return {state.player: float(state.right)}
