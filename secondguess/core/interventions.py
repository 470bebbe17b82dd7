"""What a decision saw, and the changes that a replay can make to it. All of them are stored as JSON."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from secondguess.core.errors import InputError, shorten
from secondguess.core.skill import Skill
from secondguess.core.values import Frozen


class Input(Frozen):
    """A thing that `player` saw, and who wrote it. One with no `turn` stands at every turn.

    Its name is `skill:NAME`, `skill:NAME#HEADING`, `skill:NAME/PATH`, `instructions:AGENT`,
    `message:SENDER->RECEIVER`, `tool:NAME(ARGUMENTS)` or `memory`. The text of a memory is in each of the
    episode's turns.
    """

    name: str
    author: str
    text: str
    player: str
    turn: int | None = None


@dataclass(frozen=True)
class _Edit:
    input: Input | str
    _: KW_ONLY
    player: str | None = None
    turn: int | None = None

    def __post_init__(self) -> None:
        if isinstance(self.input, Input):
            vars(self).update(
                player=self.input.player,
                turn=self.input.turn if self.turn is None else self.turn,
                input=self.input.name,
            )
        elif not isinstance(self.input, str):
            raise InputError(
                f"An input is one of episode.inputs, or its name, not {shorten(repr(self.input))}."
            )

    def reaches(self, name: str, player: str, turn: int | None) -> bool:
        """`tool:NAME` with no arguments reaches every result of that tool."""
        named = self.input == name or (name.startswith("tool:") and self.input == name.partition("(")[0])
        return named and self.player in (None, player) and (turn is None or self.turn in (None, turn))


@dataclass(frozen=True)
class Remove(_Edit):
    """Take an input away: from every player at every turn, unless `player` or `turn` says where."""

    kind: Literal["remove"] = field(default="remove", kw_only=True, repr=False)


@dataclass(frozen=True)
class Replace(_Edit):
    """Put `text` in an input's place. For a skill, that is its body, or else a whole other `Skill`."""

    text: str | Skill
    kind: Literal["replace"] = field(default="replace", kw_only=True, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.text, str | Skill):
            raise InputError(f"A replacement is text or a Skill, not {shorten(repr(self.text))}.")


@dataclass(frozen=True)
class SetMove:
    """Make the move `value` for `seat` at `turn`, counted from 0, without asking its player."""

    turn: int
    seat: str
    value: Any
    kind: Literal["set-move"] = field(default="set-move", kw_only=True, repr=False)


Intervention = Annotated[Remove | Replace | SetMove, Field(discriminator="kind")]


def skill_input(skill: Skill, path: str | None = None) -> str:
    return f"skill:{skill.name}" if path is None else f"skill:{skill.name}/{path}"


def section_input(skill: Skill, heading: str) -> str:
    return f"skill:{skill.name}#{heading}"


def message_input(sender: str, receiver: str) -> str:
    return f"message:{sender}->{receiver}"
