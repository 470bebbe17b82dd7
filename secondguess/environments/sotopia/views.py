"""Who sees what: both characters, one of them, and the judge."""

from secondguess.environments.sotopia.markup import read_by, read_by_judge
from secondguess.environments.sotopia.records import RELATIONSHIPS, Character, Pairing
from secondguess.environments.sotopia.state import SotopiaState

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
