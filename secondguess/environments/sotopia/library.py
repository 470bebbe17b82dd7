"""A folder of SOTOPIA's exports, read as it is published."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from secondguess.core.errors import InputError, explain, shorten
from secondguess.core.files import MEGABYTE, fault, read_text
from secondguess.core.values import Frozen
from secondguess.environments.sotopia.records import Character, Id, Level, Pairing, Prose, Scenario
from secondguess.formats.json_records import read_records

CHARACTERS = "agent_profiles.jsonl"
SCENARIOS = "environment_profiles.jsonl"
STORIES = "relationship_profiles.jsonl"
PAIRINGS = "env_agent_combo_storages.jsonl"
SETS = "env_ids.json"

_HARD = "sotopia_hard_env_id"
_LARGEST = 200 * MEGABYTE

Record = TypeVar("Record", bound=Frozen)


class _Story(Frozen):
    id: Id
    agent1_id: Id
    agent2_id: Id
    relationship: Level
    background_story: Prose = ""


class _Combination(Frozen):
    id: Id
    env_id: Id
    agent_ids: tuple[Id, Id]


@dataclass(frozen=True)
class Library:
    """Scenarios, characters and listed pairings by id. `stories` are by the two ids and the relationship."""

    scenarios: Mapping[str, Scenario]
    characters: Mapping[str, Character]
    stories: Mapping[tuple[frozenset[str], int], str] = field(default_factory=dict)
    pairings: Mapping[str, Pairing] = field(default_factory=dict)

    def pairing(self, scenario_id: str, agent_ids: Sequence[str]) -> Pairing:
        """These characters, in seat order, in this scenario. A listed pairing keeps its id."""
        for listed in self.pairings.values():
            if listed.scenario.id == scenario_id and [c.id for c in listed.characters] == list(agent_ids):
                return listed
        if scenario_id not in self.scenarios:
            raise _nowhere("scenario", scenario_id, SCENARIOS)
        if len(agent_ids) != 2 or agent_ids[0] == agent_ids[1]:
            raise InputError(
                f"a pairing needs two different characters, not {shorten(str(list(agent_ids)))}."
            )
        scenario = self.scenarios[scenario_id]
        return Pairing(
            id="+".join([scenario_id, *agent_ids]),
            scenario=scenario,
            characters=(self.character(agent_ids[0]), self.character(agent_ids[1])),
            story=self.stories.get((frozenset(agent_ids), scenario.relationship), ""),
        )

    def character(self, agent_id: str) -> Character:
        if agent_id not in self.characters:
            raise _nowhere("character", agent_id, CHARACTERS)
        return self.characters[agent_id]


def _nowhere(kind: str, wanted: str, file: str) -> InputError:
    return InputError(f"the {kind} {shorten(wanted)!r} is not in {file}.")


def load_sotopia(folder: str | os.PathLike[str]) -> Library:
    """Every record of the four files. A fault raises `InputError` with its file, line and record."""
    folder = Path(folder)
    if not os.path.isdir(folder):
        raise fault(str(folder), None, f"no such folder. It should hold SOTOPIA's {SCENARIOS} and the rest.")
    library = Library(
        characters={one.id: one for _, one in _read(folder / CHARACTERS, Character, "agent_id")},
        scenarios={one.id: one for _, one in _read(folder / SCENARIOS, Scenario, "env_id")},
    )
    stories = {}
    for line, story in _read(folder / STORIES, _Story, "relationship_id"):
        with _naming(folder / STORIES, line, story.id):
            pair = frozenset(library.character(one).id for one in (story.agent1_id, story.agent2_id))
        stories[pair, story.relationship] = story.background_story
    library = replace(library, stories=stories)
    pairings = {}
    for line, listed in _read(folder / PAIRINGS, _Combination, "combo_id"):
        with _naming(folder / PAIRINGS, line, listed.id):
            pairings[listed.id] = library.pairing(listed.env_id, listed.agent_ids).replace(id=listed.id)
    return replace(library, pairings=pairings)


def hard_scenarios(folder: str | os.PathLike[str], library: Library) -> set[str]:
    """The ids of SOTOPIA-hard."""
    path = Path(folder, SETS)
    ids = next((fields.get(_HARD) for _, fields in _objects(path)), None)
    if not isinstance(ids, list) or not ids:
        raise fault(str(path), None, f"there is no list of ids under {_HARD!r}.")
    for one in map(str, ids):
        with _naming(path, None, _HARD):
            if one not in library.scenarios:
                raise _nowhere("scenario", one, SCENARIOS)
    return set(ids)


@contextmanager
def _naming(path: Path, line: int | None, record: object) -> Iterator[None]:
    try:
        yield
    except (InputError, ValidationError) as error:
        cause = f"{explain(error)}." if isinstance(error, ValidationError) else str(error)
        raise fault(str(path), line, f"record {shorten(str(record), 40)}: {cause}") from None


def _objects(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object without its nulls, which exports also spell "nan" and "none"."""
    for line, record in read_records(read_text(path, limit=_LARGEST, what="SOTOPIA file"), str(path)):
        if len(dict(record.pairs)) < len(record.pairs):
            raise fault(str(path), line, "a key appears twice.")
        yield line, {key: value for key, value in record.pairs if value not in (None, "nan", "none")}


def _read(path: Path, model: type[Record], id_key: str) -> Iterator[tuple[int, Record]]:
    lines: dict[str, int] = {}
    for line, fields in _objects(path):
        name = fields.get("pk", fields.get(id_key))
        if not isinstance(name, str) or not (name := name.strip()):
            raise fault(str(path), line, f"the record has no id under 'pk' or {id_key!r}.")
        with _naming(path, line, name):
            if name in lines:
                raise InputError(f"line {lines[name]} has the same id.")
            lines[name] = line
            known = {key: value for key, value in fields.items() if key in model.model_fields}
            record = model.model_validate(known | {"id": name})
        yield line, record
