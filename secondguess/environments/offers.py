"""The moves of a negotiation: keep some of the pool, or accept."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import JsonValue

from secondguess.core.actions import ActionSpace, Number, Schema, fold
from secondguess.core.errors import Unreadable, shorten
from secondguess.core.values import as_json

ACCEPT = "accept"

_MESSAGE_LENGTH = 160  # stops a constrained model from rambling; a longer message is still legal


@dataclass(frozen=True)
class Offer(ActionSpace):
    """`{"keep": {item: count}, "message": text}`, or `"accept"` while the other's proposal stands.

    Two proposals that differ only in their message are the same decision.
    """

    pool: Mapping[str, int]
    can_accept: bool = False

    def describe(self) -> str:
        counts = ", ".join(f'"{item}": <0 to {count}>' for item, count in self.pool.items())
        proposal = f'a proposal of what you keep, {{"keep": {{{counts}}}, "message": "<one short sentence>"}}'
        return f'either "{ACCEPT}" or {proposal}' if self.can_accept else proposal

    def schema(self) -> Schema:
        keep = _object({item: Number(0, count).schema() for item, count in self.pool.items()})
        proposal = _object({"keep": keep, "message": {"type": "string", "maxLength": _MESSAGE_LENGTH}})
        return {"anyOf": [{"enum": [ACCEPT]}, proposal]} if self.can_accept else proposal

    def read(self, value: JsonValue) -> JsonValue:
        if isinstance(value, str) and fold(value).rstrip(".") == ACCEPT:
            if not self.can_accept:
                raise Unreadable("there is no proposal of the other player to accept")
            return ACCEPT
        if not isinstance(value, dict) or value.keys() - {"keep", "message"}:
            raise Unreadable(f"{shorten(as_json(value))} is not {self.describe()}")
        keep, message = value.get("keep"), value.get("message")
        if not isinstance(keep, dict) or keep.keys() != self.pool.keys():
            raise Unreadable(f'"keep" must give a count for each of {", ".join(self.pool)}')
        if not isinstance(message, str | None):
            raise Unreadable('"message" must be text')
        return {"keep": {item: self._count(item, keep[item]) for item in self.pool}, "message": message or ""}

    def _count(self, item: str, value: JsonValue) -> int:
        try:
            return int(Number(0, self.pool[item]).read(value))
        except Unreadable as error:
            raise Unreadable(f"{item}: {error}") from None

    def same(self, a: Any, b: Any) -> bool:
        return self.distance(a, b) == 0

    def distance(self, a: Any, b: Any) -> float:
        """The share of the pool on which two proposals differ. An acceptance is 1 away from any proposal."""
        if ACCEPT in (a, b):
            return float(a != b)
        moved: int = sum(abs(a["keep"][item] - b["keep"][item]) for item in self.pool)
        return moved / (sum(self.pool.values()) or 1)


def _object(properties: Schema) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
