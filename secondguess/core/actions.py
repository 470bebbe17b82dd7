"""What an answer may be: each action space describes, validates and compares its values."""

import json
import math
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import BaseModel, JsonValue, ValidationError

from secondguess.core.equivalence import as_number as as_number
from secondguess.core.equivalence import fold as fold
from secondguess.core.equivalence import same_answer, unformatted
from secondguess.core.errors import InputError, Unreadable, explain, shorten
from secondguess.core.values import as_json

Schema = dict[str, Any]

_LETTER = re.compile(r"(?:option )?\(?([a-z])(?:[).:]\s*(.*))?", re.DOTALL)


def object_schema(properties: Schema) -> Schema:
    """An object with all of these properties and no other."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _as_text(value: JsonValue) -> str:
    if value is None or isinstance(value, list | dict):
        raise Unreadable(f"{shorten(as_json(value))} is not a single value")
    text = value if isinstance(value, str) else json.dumps(value)
    if not text.strip():
        raise Unreadable("the answer is empty")
    return text.strip()


class ActionSpace(ABC):
    """The legal answers to one question."""

    latex: ClassVar[bool] = False
    """Whether a backslash in an answer starts a LaTeX command, and not a JSON escape."""

    @abstractmethod
    def describe(self) -> str:
        """The words that complete "VALUE is ..." in a prompt."""

    @abstractmethod
    def schema(self) -> Schema | None:
        """The JSON Schema of a legal value, or None when the whole reply is the answer."""

    @abstractmethod
    def read(self, value: JsonValue) -> Any:
        """The legal value that `value` unambiguously means. Raises `Unreadable`; never clamps."""

    def same(self, a: Any, b: Any) -> bool:
        """Whether two legal values are one decision."""
        return bool(a == b)

    def distance(self, a: Any, b: Any) -> float:
        """How far apart two legal values are, from 0 to 1."""
        return 0.0 if self.same(a, b) else 1.0


@dataclass(frozen=True)
class Choice(ActionSpace):
    """One of several options, given by its text or the letter of its place. The value is its text."""

    options: tuple[str, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "options", tuple(self.options))
        if not self.options or len({option.strip() for option in self.options}) < len(self.options):
            raise InputError(f"A choice needs options that differ, not {shorten(as_json(self.options))}.")

    @property
    def _lettered(self) -> bool:
        # Options that are letters themselves would be confused with their labels.
        return len(self.options) <= 26 and not any(len(o) == 1 and o.isalpha() for o in self.options)

    def describe(self) -> str:
        # Shown letters, a small model wants to answer "C", and a constrained one then picks an option in C.
        return "one of " + ", ".join(map(as_json, self.options))

    def schema(self) -> Schema:
        return {"enum": list(self.options)}

    def read(self, value: JsonValue) -> str:
        text = _as_text(value)
        if text in self.options:
            return text
        folded, number, bare = fold(text), as_number(text), unformatted(text)
        # From the closest reading to the loosest, so that options which differ only in form can be chosen.
        matches = (
            [option for option in self.options if fold(option) == folded]
            or [option for option in self.options if fold(option).rstrip(".") == folded.rstrip(".")]
            or [option for option in self.options if number is not None and as_number(option) == number]
            or [option for option in self.options if unformatted(option) == bare]
            or [option for option in self.options if fold(unformatted(option)) == fold(bare)]
            or [option for option in self.options if same_answer(option, text)]
            or self._by_letter(folded)
            or self._by_letter(fold(bare))
        )
        if len(matches) != 1:
            raise Unreadable(f"{shorten(text)!r} is not one of the options")
        return matches[0]

    def _by_letter(self, folded: str) -> list[str]:
        match = _LETTER.fullmatch(folded)
        if not match:
            return []
        letter, rest = match.groups()
        if not self._lettered:
            return [option for option in self.options if fold(option) == letter and not rest]
        labelled = self.options[ord(letter) - ord("a") :][:1]
        return [option for option in labelled if not rest or same_answer(option, rest)]


@dataclass(frozen=True)
class Number(ActionSpace):
    """A number within inclusive bounds, whole unless `whole` is false."""

    low: float | None = None
    high: float | None = None
    whole: bool = True

    def describe(self) -> str:
        kind = "a whole number" if self.whole else "a number"
        if self.low is None:
            return kind if self.high is None else f"{kind}, at most {self.high}"
        return (
            f"{kind}, at least {self.low}" if self.high is None else f"{kind} from {self.low} to {self.high}"
        )

    def schema(self) -> Schema:
        bounds = {"minimum": self.low, "maximum": self.high}
        return {"type": "integer" if self.whole else "number"} | {
            key: bound for key, bound in bounds.items() if bound is not None
        }

    def read(self, value: JsonValue) -> float:
        exact = as_number(value)
        if exact is not None and abs(exact) < 1e300 and (exact.denominator == 1 or not self.whole):
            number = int(exact) if exact.denominator == 1 else float(exact)
            low = -math.inf if self.low is None else self.low
            if low <= number <= (math.inf if self.high is None else self.high):
                return number
        raise Unreadable(f"{shorten(as_json(value))} is not {self.describe()}")

    def distance(self, a: float, b: float) -> float:
        if self.low is None or self.high is None:
            return abs(a - b) / (abs(a) + abs(b) or 1)
        return min(1.0, abs(a - b) / (self.high - self.low or 1))


@dataclass(frozen=True)
class Text(ActionSpace):
    """A short answer. Numbers are compared by value, and other text without its case and formatting."""

    def describe(self) -> str:
        return "your answer alone, as a short string or a number"

    def schema(self) -> Schema | None:
        return {"type": "string", "minLength": 1}

    def read(self, value: JsonValue) -> str:
        return _as_text(value)

    def same(self, a: str, b: str) -> bool:
        return same_answer(a, b)


@dataclass(frozen=True)
class FreeText(Text):
    """Prose or code. The whole reply is the value, and no JSON is asked for."""

    def schema(self) -> None:
        return None


@dataclass(frozen=True)
class EnclosedText(FreeText):
    """Free text that is asked for as a JSON string, so that the rest of the reply is no part of the value."""

    inner: ActionSpace

    def describe(self) -> str:
        return "a string with your whole message, which is all of your reply that is passed on"

    def schema(self) -> Schema:  # type: ignore[override]
        return {"type": "string", "minLength": 1}

    def read(self, value: JsonValue) -> Any:
        return self.inner.read(_as_text(value))

    def same(self, a: Any, b: Any) -> bool:
        return self.inner.same(a, b)


@dataclass(frozen=True)
class Structured(ActionSpace):
    """An instance of a pydantic model."""

    model: type[BaseModel]

    def describe(self) -> str:
        return f"a JSON value that fits this schema: {as_json(self.schema())}"

    def schema(self) -> Schema:
        return self.model.model_json_schema()

    def read(self, value: JsonValue) -> BaseModel:
        try:
            return self.model.model_validate_json(json.dumps(value))
        except ValidationError as error:
            raise Unreadable(explain(error)) from None
