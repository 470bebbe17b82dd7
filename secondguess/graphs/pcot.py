"""Predictive chain of thought."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import JsonValue
from pydantic_core import to_jsonable_python

from secondguess.core.actions import ActionSpace, Schema
from secondguess.core.errors import Unreadable
from secondguess.core.values import as_json
from secondguess.graphs.cot import THINK
from secondguess.graphs.mind import Mind
from secondguess.graphs.predictions import Predictions
from secondguess.graphs.strategy import Graph, Strategy, Thought, in_order

PREDICT = "First predict each other player's next move. Then choose your best move, given them."


@dataclass(frozen=True)
class PredictiveChainOfThought(Strategy):
    """Predict the others and act, in one reply. With nobody to predict, it is chain of thought."""

    def build(self) -> Graph:
        return in_order(Thought, predict_and_act=self._predict_and_act)

    def calls(self, players: int) -> int:
        return 1

    async def _predict_and_act(self, state: Thought, mind: Mind) -> dict[str, Any]:
        seen = state["observation"].noting(THINK)
        if not seen.others:
            return {"decision": await mind.ask(seen.text(), seen.action, reason=True)}
        both = _Forecast(seen.action, {seat: seen.public.actions[seat] for seat in seen.others})
        reply = await mind.ask(seen.noting(PREDICT).text(), both, reason=True)
        predictions, move = reply.value if reply.valid else (dict.fromkeys(seen.others), None)
        return {"decision": reply.replace(value=move).noting(predictions=predictions)}


@dataclass(frozen=True)
class _Forecast(ActionSpace):
    """The others' moves and one's own. Only one's own has to be legal."""

    own: ActionSpace
    others: Mapping[str, ActionSpace]

    def describe(self) -> str:
        alike = defaultdict(list)
        for seat, space in self.others.items():
            alike[space.describe()].append(seat)
        slots = ", ".join(f"{as_json(seat)}: PREDICTION" for seat in self.others)
        lines = [f"PREDICTION for {', '.join(seats)} is {words}" for words, seats in alike.items()]
        shape = f'{{"predictions": {{{slots}}}, "move": MOVE}}'
        return "\n".join([shape, *lines, f"MOVE is {self.own.describe()}"])

    def schema(self) -> Schema:
        definitions: Schema = {}

        def embedded(space: ActionSpace) -> Schema:
            # References start from the root, and two seats may mean different things by one name.
            prefix = f"n{len(definitions)}_"
            part: Schema = _renamed(space.schema() or {"type": "string", "minLength": 1}, prefix)
            definitions.update({prefix + name: body for name, body in part.pop("$defs", {}).items()})
            return part

        theirs = _object({seat: embedded(space) for seat, space in self.others.items()})
        whole = _object({"predictions": theirs, "move": embedded(self.own)})
        return whole | ({"$defs": definitions} if definitions else {})

    def read(self, value: JsonValue) -> tuple[Predictions, Any]:
        if not isinstance(value, dict) or "move" not in value:
            raise Unreadable('the answer is not an object with the keys "predictions" and "move"')
        given = value.get("predictions")
        given = given if isinstance(given, dict) else {}
        predictions = {seat: _legal(space, given.get(seat)) for seat, space in self.others.items()}
        return predictions, self.own.read(value["move"])


def _legal(space: ActionSpace, value: JsonValue) -> Any:
    try:
        return None if value is None else to_jsonable_python(space.read(value))
    except Unreadable:
        return None


def _object(parts: Mapping[str, Schema]) -> Schema:
    return {"type": "object", "properties": parts, "required": list(parts), "additionalProperties": False}


def _renamed(part: Any, prefix: str) -> Any:
    if isinstance(part, dict):
        return {key: _renamed(inner, prefix) for key, inner in part.items()}
    if isinstance(part, list):
        return [_renamed(inner, prefix) for inner in part]
    if isinstance(part, str) and part.startswith("#/$defs/"):
        return part.replace("#/$defs/", f"#/$defs/{prefix}", 1)
    return part
