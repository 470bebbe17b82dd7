"""The name and the skills that an `Agent` and an `App` are both given."""

from collections import Counter
from collections.abc import Iterable, Sequence

from secondguess.core.errors import InputError, shorten
from secondguess.core.skill import Skill
from secondguess.runtime.scope import Scope


def checked_name(name: str) -> str:
    if not isinstance(name, str) or not name:
        raise InputError(f"The first argument is a name, such as 'clerk', not {shorten(repr(name), 60)}.")
    return name


def checked_skills(owner: str, skills: Iterable[Skill]) -> tuple[Skill, ...]:
    held = tuple(skills) if isinstance(skills, Iterable) else (skills,)
    if not all(isinstance(skill, Skill) for skill in held):
        raise InputError("`skills` is a list of Skill objects. Use Skill.load(path) for a file.")
    for twin, count in Counter(skill.name for skill in held).items():
        if count > 1:
            raise InputError(f"{owner} has two skills named {twin!r}.")
    return held


def swapped(skills: Sequence[Skill], skill: Skill, shown: Skill | None) -> tuple[Skill, ...]:
    return tuple(filter(None, (shown if held.name == skill.name else held for held in skills)))


def note_skills(scope: Scope, skills: Sequence[Skill]) -> None:
    if skills:
        scope.note({"secondguess.skills": [f"{skill.name}@{skill.digest}" for skill in skills]})
