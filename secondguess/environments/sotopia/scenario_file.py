"""One scenario with its two characters, from a YAML file."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from secondguess.core.errors import InputError, explain, unknown
from secondguess.core.files import MEGABYTE, fault, read_text
from secondguess.core.values import Frozen
from secondguess.core.yaml_text import read_yaml
from secondguess.environments.sotopia.library import Library
from secondguess.environments.sotopia.records import Character, Level, Marked, Pairing, Prose, Scenario

SUFFIXES = (".yaml", ".yml")

_NAMES = ("id", "first_name", "last_name")
_PROFILE = [key for key in Character.model_fields if key not in _NAMES]


class _Role(Character):
    goal: Marked


class _File(Frozen):
    scenario: Marked
    relationship: Level = 0
    story: Prose = ""
    characters: tuple[_Role, _Role]


def load_scenario(path: str | os.PathLike[str]) -> Pairing:
    """The file's pairing. Its id, and the scenario's id and codename, are the file's name without suffix."""
    source, name = os.fspath(path), Path(path).stem
    document = read_yaml(read_text(path, limit=MEGABYTE, what="scenario file"), source, as_text=True)
    try:
        return _pairing(name, document)
    except ValidationError as error:
        raise fault(source, None, f"{explain(error)}.") from None
    except InputError as error:
        raise fault(source, None, str(error)) from None


def shipped_library() -> Library:
    """Our own scenarios, which need no download."""
    pairings = [load_scenario(path) for path in sorted(Path(__file__).with_name("scenarios").glob("*.yaml"))]
    return Library(
        scenarios={pairing.scenario.id: pairing.scenario for pairing in pairings},
        characters={person.id: person for pairing in pairings for person in pairing.characters},
        pairings={pairing.id: pairing for pairing in pairings},
    )


def _pairing(name: str, document: object) -> Pairing:
    fields = _fields("the file", document, _File.model_fields, ("scenario", "characters"))
    cast = fields["characters"]
    if not isinstance(cast, list) or len(cast) != 2:
        raise InputError("'characters' must list two characters, each starting with '- name:'.")
    roles = [_role(name, place, entry) for place, entry in enumerate(cast, 1)]
    file = _File.model_validate(fields | {"characters": roles})
    first, second = (Character(**role.model_dump(exclude={"goal"})) for role in roles)
    scenario = Scenario(
        id=name,
        codename=name,
        scenario=file.scenario,
        agent_goals=(roles[0].goal, roles[1].goal),
        relationship=file.relationship,
    )
    return Pairing(id=name, scenario=scenario, characters=(first, second), story=file.story)


def _role(scenario: str, place: int, entry: object) -> _Role:
    who = f"character {place}"
    fields = _fields(who, entry, ["name", "goal", *_PROFILE], ("name", "goal"))
    name = fields.pop("name")
    if not isinstance(name, str):
        raise InputError(f"the name of {who} must be text.")
    first, _, last = " ".join(name.split()).partition(" ")
    try:
        return _Role(id=f"{scenario}-{place}", first_name=first, last_name=last, **fields)
    except ValidationError as error:
        raise InputError(f"{who}, {explain(error)}.") from None


def _fields(what: str, value: object, known: Iterable[str], needed: tuple[str, str]) -> dict[str, Any]:
    """The mapping without its blank values."""
    if not isinstance(value, dict):
        raise InputError(f"{what} must have the keys {needed[0]!r} and {needed[1]!r}.")
    for key in value:
        if key not in known:
            raise unknown(f"key of {what}", str(key), known)
    fields = {key: item for key, item in value.items() if str(item).strip() not in ("", "~", "null")}
    for key in needed:
        if key not in fields:
            raise InputError(f"{what} has no {key!r}.")
    return fields
