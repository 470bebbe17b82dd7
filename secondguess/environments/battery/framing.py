"""What the four games share: two seats, an axis, three wordings of the same rules, and kinds of move."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, ClassVar, Literal, get_args

from pydantic import JsonValue

from secondguess.core.actions import ActionSpace, Schema, Text, fold, object_schema
from secondguess.core.errors import InputError, Unreadable, shorten
from secondguess.core.values import Frozen, as_json
from secondguess.environments.game import Game, require_seats

Framing = Literal["story", "formal", "minimal"]
FRAMINGS: tuple[Framing, ...] = get_args(Framing)


class PairState(Frozen):
    players: list[str]
    framing: Framing

    def other(self, player: str) -> str:
        return self.players[1 - self.players.index(player)]


@dataclass(frozen=True, kw_only=True)
class MindGame(Game):
    """The `framing` changes the words alone: a seed deals the same game in each."""

    name: ClassVar[str]
    axis: ClassVar[str]
    """The side of theory of mind that the game tests."""

    cooperative: ClassVar[bool] = False
    """Whether the two play as partners, so that neither wins against the other."""

    framing: Framing = "story"

    def __post_init__(self) -> None:
        if self.framing not in FRAMINGS:
            raise InputError(
                f"In {self.name}, framing must be story, formal or minimal, not {self.framing!r}."
            )

    def _seated(self, players: Sequence[str]) -> list[str]:
        require_seats(self.name, self.seats, players, adjustable=False)
        return list(players)

    def gauge(self, moves: Sequence[Any]) -> None:
        """The moves of these games are no single number."""


def mean(values: Iterable[float]) -> float | None:
    """None when there is nothing to average."""
    found = list(values)
    return fmean(found) if found else None


_WORD = re.compile(r"[^\W\d_]+(?:['-][^\W\d_]+)*")
_LINE_LENGTH = 100  # stops a constrained model from rambling; a longer line is still legal


@dataclass(frozen=True)
class Word(ActionSpace):
    """One word, read in lower case."""

    def describe(self) -> str:
        return "one word"

    def schema(self) -> Schema:
        return {"type": "string", "pattern": "^[A-Za-z]{2,20}$"}

    def read(self, value: JsonValue) -> str:
        word = fold(value).rstrip(".!") if isinstance(value, str) else ""
        if not _WORD.fullmatch(word):
            raise Unreadable(f"{shorten(as_json(value))} is not one word")
        return word


@dataclass(frozen=True)
class OneLineText(Text):
    """Text, read as one line, so that in quotes it cannot pass for a line of the game's own."""

    def describe(self) -> str:
        return "a few words in quotes"

    def schema(self) -> Schema:
        return {"type": "string", "maxLength": _LINE_LENGTH}

    def read(self, value: JsonValue) -> str:
        if not isinstance(value, str):
            raise Unreadable(f"{shorten(as_json(value))} is not text")
        return " ".join(value.split())


@dataclass(frozen=True)
class Form(ActionSpace):
    """An object with an answer for each field. Moves that differ only in `ignored` fields are the same."""

    fields: Mapping[str, ActionSpace]
    ignored: tuple[str, ...] = ()

    def describe(self) -> str:
        return "{" + ", ".join(f'"{key}": <{space.describe()}>' for key, space in self.fields.items()) + "}"

    def schema(self) -> Schema:
        return object_schema({key: space.schema() for key, space in self.fields.items()})

    def read(self, value: JsonValue) -> dict[str, Any]:
        if not isinstance(value, dict) or value.keys() != self.fields.keys():
            raise Unreadable(f"{shorten(as_json(value))} is not {self.describe()}")
        answers = {}
        for key, space in self.fields.items():
            try:
                answers[key] = space.read(value[key])
            except Unreadable as error:
                raise Unreadable(f"{key}: {error}") from None
        return answers

    def same(self, a: Any, b: Any) -> bool:
        return self.distance(a, b) == 0

    def distance(self, a: Any, b: Any) -> float:
        """The mean distance of the fields that count."""
        keys = [key for key in self.fields if key not in self.ignored]
        return sum(self.fields[key].distance(a[key], b[key]) for key in keys) / len(keys)
