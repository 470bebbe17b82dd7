"""What K-level asks in a turn-taking game: a few candidate moves, and what the others seem to hide."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypedDict

from pydantic import JsonValue

from secondguess.core.actions import ActionSpace, Choice, FreeText, Schema
from secondguess.core.errors import Unreadable, shorten
from secondguess.core.observation import Observation
from secondguess.core.values import as_json
from secondguess.graphs.mind import Mind

CANDIDATES = "Do not move yet. List up to {count} different moves that are worth considering now."
INFER = (
    "You are watching. In one or two sentences, what do the moves of {other} so far suggest about anything"
    " that it secretly knows, holds or wants? If they suggest nothing, say so."
)
GUESSED = "Play as someone of whom this is likely true: {guess}"
SUSPECT = "What the moves of {other} suggest about it: {guess}"
FORESEE = (
    "You predict these replies:\n{replies}\nChoose your best move, given them. It need not be one of these."
)

_LONGEST_GUESS = 500


class Reply(TypedDict):
    """The reply of `seat` to a candidate `move`, as JSON, or None where it is unknown."""

    move: JsonValue
    seat: str
    reply: JsonValue


@dataclass(frozen=True)
class _Moves(ActionSpace):
    """Up to `count` different legal moves. An illegal one is left out."""

    each: ActionSpace
    count: int

    def describe(self) -> str:
        each = self.each.describe() if self.each.schema() else "a string"
        return f"a list of up to {self.count} moves. A move is {each}"

    def schema(self) -> Schema:
        item = dict(self.each.schema() or {"type": "string", "minLength": 1})
        definitions = {"$defs": item.pop("$defs")} if "$defs" in item else {}
        return {"type": "array", "items": item, "minItems": 1, "maxItems": self.count, **definitions}

    def read(self, value: JsonValue) -> list[Any]:
        moves: list[Any] = []
        for given in value if isinstance(value, list) else [value]:
            with suppress(Unreadable):
                move = self.each.read(given)
                if not any(self.each.same(move, earlier) for earlier in moves):
                    moves.append(move)
        if not moves:
            raise Unreadable("the list holds no legal move")
        return moves[: self.count]


async def candidates(seen: Observation, count: int, mind: Mind) -> list[Any]:
    """All legal moves where they are that few, and else the model's. There are none if its list is unreadable."""
    if isinstance(seen.action, Choice) and len(seen.action.options) <= count:
        return list(seen.action.options)
    prompt = seen.noting(CANDIDATES.format(count=count)).text()
    return list((await mind.drafting().ask(prompt, _Moves(seen.action, count))).value or [])


async def infer(seen: Observation, other: str, outsider: Mind) -> str | None:
    """An onlooker's guess, so that it can go to an imagined player and carry no secret."""
    prompt = f"{seen.public.text(seen.window)}\n\n{INFER.format(other=other)}"
    guess = await outsider.ask(prompt, FreeText())
    return shorten(guess.value, _LONGEST_GUESS) if guess.valid else None


def foreseeing(seen: Observation, replies: Sequence[Reply], guesses: Mapping[str, str]) -> Observation:
    """The view with the guesses and the predicted replies as its last paragraphs."""
    for other, guess in guesses.items():
        seen = seen.noting(SUSPECT.format(other=other, guess=guess))
    lines = [
        f"- If you play {as_json(each['move'])}, {each['seat']} replies:"
        f" {'unknown' if each['reply'] is None else as_json(each['reply'])}"
        for each in replies
    ]
    return seen.noting(FORESEE.format(replies="\n".join(lines))) if lines else seen
