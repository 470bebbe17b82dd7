"""The five things that a character can do in a turn."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from pydantic import JsonValue

from secondguess.core.actions import ActionSpace, Schema, fold
from secondguess.core.errors import Unreadable, shorten
from secondguess.core.values import as_json

ActionType = Literal["speak", "non-verbal communication", "action", "none", "leave"]
TYPES: tuple[ActionType, ...] = get_args(ActionType)
WORDLESS = ("none", "leave")

_TEXT_LENGTH = 400  # stops a constrained model from rambling; a longer text is still legal


@dataclass(frozen=True)
class SocialAction(ActionSpace):
    """`{"type": T, "text": text}`. The text of `none` and `leave` is dropped; the other types need one.

    Two actions of one type in different words are half as far apart as two of different types.
    """

    def describe(self) -> str:
        return (
            '{"type": <type>, "text": "<one to three sentences>"}, where the type is "speak" (the text is your '
            'own words), "non-verbal communication" (a gesture or a look), "action" (something you do), '
            '"none" (you wait; no text) or "leave" (you end the conversation; no text)'
        )

    def schema(self) -> Schema:
        worded = [kind for kind in TYPES if kind not in WORDLESS]
        return {
            "anyOf": [
                _action(worded, {"type": "string", "minLength": 1, "maxLength": _TEXT_LENGTH}),
                _action(list(WORDLESS), {"type": "string", "maxLength": _TEXT_LENGTH}),
            ]
        }

    def read(self, value: JsonValue) -> dict[str, str]:
        if not isinstance(value, dict) or value.keys() - {"type", "text"}:
            raise Unreadable(f'{shorten(as_json(value))} is not an object with "type" and "text"')
        kind, text = fold(str(value.get("type"))), value.get("text")
        if kind not in TYPES or not isinstance(value.get("type"), str):
            raise Unreadable(f'"type" must be one of {", ".join(map(as_json, TYPES))}')
        if not isinstance(text, str | None):
            raise Unreadable('"text" must be text')
        if kind in WORDLESS:
            return {"type": kind, "text": ""}
        if not text or not text.strip():
            raise Unreadable(f'"{kind}" needs a "text"')
        return {"type": kind, "text": text.strip()}

    def same(self, a: Any, b: Any) -> bool:
        return self.distance(a, b) == 0

    def distance(self, a: Any, b: Any) -> float:
        return 1.0 if a["type"] != b["type"] else 0.5 * (fold(a["text"]) != fold(b["text"]))


def _action(types: list[Any], text: Schema) -> Schema:
    return {
        "type": "object",
        "properties": {"type": {"enum": types}, "text": text},
        "required": ["type", "text"],
        "additionalProperties": False,
    }
