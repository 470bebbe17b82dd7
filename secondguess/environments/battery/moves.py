"""The moves of the four games that are more than a number or a choice."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import JsonValue

from secondguess.core.actions import ActionSpace, Schema, Text, fold
from secondguess.core.errors import Unreadable, shorten
from secondguess.core.values import as_json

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
        return {
            "type": "object",
            "properties": {key: space.schema() for key, space in self.fields.items()},
            "required": list(self.fields),
            "additionalProperties": False,
        }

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
