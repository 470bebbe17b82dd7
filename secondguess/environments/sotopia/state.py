"""A conversation so far: what a character can do in a turn, what has been done, and who sees what."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from pydantic import JsonValue

from secondguess.core.actions import ActionSpace, Schema, fold, object_schema
from secondguess.core.errors import Unreadable, shorten
from secondguess.core.protocols import seat_names
from secondguess.core.values import Frozen, as_json
from secondguess.environments.sotopia.markup import read_by, read_by_judge
from secondguess.environments.sotopia.records import RELATIONSHIPS, Character, Pairing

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
        text = {"type": "string", "maxLength": _TEXT_LENGTH}
        needed = {"type": "string", "minLength": 1, "maxLength": _TEXT_LENGTH}
        worded = {"type": {"enum": [kind for kind in TYPES if kind not in WORDLESS]}, "text": needed}
        wordless = {"type": {"enum": list(WORDLESS)}, "text": text}
        return {"anyOf": [object_schema(worded), object_schema(wordless)]}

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


_MOST_SILENCES = 3
_VERBS = {
    "speak": "said:",
    "non-verbal communication": "signalled without words:",
    "action": "acted:",
    "none": "did nothing.",
    "leave": "left the conversation.",
    None: "made no legal move.",
}


class Turn(Frozen):
    """What the character in `seat`, 0 or 1, did. An invalid move has no `type`."""

    seat: int
    type: ActionType | None = None
    text: str = ""


class SotopiaState(Frozen):
    """It holds its pairing, so it can be judged without the data that it came from."""

    pairing: Pairing
    turns: tuple[Turn, ...] = ()
    players: tuple[str, ...] = tuple(seat_names(2))

    @property
    def broken_off(self) -> bool:
        """Whether a character has left, or `none` was played a third time in a row."""
        latest = [turn.type for turn in self.turns[-_MOST_SILENCES:]]
        return latest[-1:] == ["leave"] or latest == ["none"] * _MOST_SILENCES

    def transcript(self) -> list[str]:
        """One line a turn, by the characters' names."""
        lines = []
        for number, turn in enumerate(self.turns, 1):
            # Quoted and on one line, so that a character's words cannot pass for another turn.
            words = f" {as_json(' '.join(turn.text.split()))}" if turn.text else ""
            lines.append(f"Turn {number}: {self.pairing.names[turn.seat]} {_VERBS[turn.type]}{words}")
        return lines


_OWN = len(RELATIONSHIPS)

# Each field's label, and the least relationship at which the partner sees it.
_FIELDS = {
    "age": ("Age", 2),
    "gender": ("Gender", 2),
    "gender_pronoun": ("Pronouns", 2),
    "occupation": ("Occupation", 2),
    "public_info": ("Generally known", 2),
    "personality_and_values": ("Personality and values", 3),
    "big_five": ("Big Five", _OWN),
    "moral_values": ("Moral values", _OWN),
    "schwartz_personal_values": ("Personal values", _OWN),
    "decision_making_style": ("Decision-making style", _OWN),
    "mbti": ("MBTI", _OWN),
    "secret": ("Secret", _OWN),
}
_TIES = (
    "They are strangers.",
    "They know each other by name.",
    "They are acquaintances.",
    "They are friends.",
    "They are romantic partners.",
    "They are family.",
)


def _profile(heading: str, character: Character, levels: range) -> str:
    lines = []
    for field, (label, level) in _FIELDS.items():
        value = getattr(character, field)
        if level in levels and value not in (None, "", ()):
            lines.append(f"- {label}: {', '.join(value) if isinstance(value, tuple) else value}")
    return "\n".join([heading, *lines]) if lines else ""


def _paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def _cast(pairing: Pairing) -> str:
    return f"The characters are {' and '.join(pairing.names)}. {_TIES[pairing.scenario.relationship]}"


def shared_view(pairing: Pairing) -> str:
    """What both characters know."""
    known = range(pairing.scenario.relationship + 1)
    return _paragraphs(
        f"Scenario: {read_by(pairing.scenario.scenario, 0, 1)}",
        _cast(pairing),
        *(_profile(f"Both know of {person.name}:", person, known) for person in pairing.characters),
    )


def own_view(pairing: Pairing, seat: int) -> str:
    """What one character knows beyond that."""
    scenario, person = pairing.scenario, pairing.characters[seat]
    setting, partner = read_by(scenario.scenario, seat), pairing.names[1 - seat]
    return _paragraphs(
        f"You play {person.name}, and you are with {partner}.",
        _profile(f"What {partner} does not know of you:", person, range(scenario.relationship + 1, _OWN + 1)),
        f"The scenario as you alone know it: {setting}"
        if setting != read_by(scenario.scenario, 0, 1)
        else "",
        f"Your goal: {scenario.goal(seat)}",
    )


def dossier(state: SotopiaState) -> str:
    """All that the judge sees. It names characters, never the players, strategies or models behind them."""
    pairing = state.pairing
    people = (
        _paragraphs(
            _profile(f"Profile of {person.name}:", person, range(_OWN + 1)),
            f"Goal of {person.name}: {read_by_judge(goal)}",
        )
        for person, goal in zip(pairing.characters, pairing.scenario.agent_goals, strict=True)
    )
    return _paragraphs(
        f"Scenario: {read_by_judge(pairing.scenario.scenario)}",
        _cast(pairing),
        f"Their past, which neither was shown: {pairing.story}" if pairing.story else "",
        *people,
        "\n".join(["The conversation:", *state.transcript()]),
    )
