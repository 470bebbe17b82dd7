"""The seven conditions: what stands in the skill's place in each."""

import itertools
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

from secondguess.core.errors import InputError, unknown
from secondguess.core.interventions import Intervention, Remove, Replace, skill_input
from secondguess.core.skill import Skill

CONDITIONS = {
    "none": "no skill",
    "correct": "the skill as written",
    "paraphrase": "the same in other words",
    "misleading": "its name, with wrong advice",
    "name-swap": "its text under another name",
    "content-swap": "its name over another text",
    "irrelevant": "an unrelated skill",
}
VARIANTS = ("paraphrase", "misleading", "irrelevant")

Variants = str | PathLike[str] | Mapping[str, Skill] | None

_FERNS = (
    "maidenhair", "staghorn", "ostrich", "holly", "button", "lady", "royal", "sword", "cinnamon", "painted",
    "autumn", "ribbon", "kangaroo",
)  # fmt: skip
_CARE = (
    "Mist the {} fern early in the morning.",
    "Keep the {} fern out of direct sun.",
    "Repot the {} fern in spring, in loose compost.",
    "Give the {} fern rainwater when its soil feels dry.",
    "Cut brown fronds off the {} fern at the base.",
    "Feed the {} fern lightly through the summer.",
    "Move the {} fern away from draughts and radiators.",
    "Divide the {} fern when it fills its pot.",
    "Check under the fronds of the {} fern for scale insects.",
    "Turn the {} fern now and then, so that it grows evenly.",
    "Let the pot of the {} fern drain after watering.",
)


def unrelated(skill: Skill, taken: Sequence[str] = ()) -> Skill:
    """A skill about something else, of about the same length."""
    description = "How to look after ferns indoors."
    room = len(skill.description) + len(skill.body) - len(description)
    if skill.preload == "all":
        room += sum(len(file.text or "") for file in skill.files)
    lines: list[str] = []
    for care, fern in zip(itertools.cycle(_CARE), itertools.cycle(_FERNS)):
        lines.append(f"- {care.format(fern)}")
        room -= len(lines[-1]) + 1
        if room < 25:
            break
    name = "indoor-ferns" if "fern-care" in (skill.name, *taken) else "fern-care"
    return Skill(name=name, description=description, body="\n".join(lines), preload=skill.preload)


def read_variants(variants: Variants) -> dict[str, Skill]:
    if variants is None or isinstance(variants, Mapping):
        for name in variants or {}:
            if name not in VARIANTS:
                raise unknown("variant", name, VARIANTS)
        return dict(variants or {})
    folder = Path(variants)
    found = {name: Skill.load(path) for name in VARIANTS if (path := folder / f"{name}.md").exists()}
    if not found:
        raise InputError(f"{folder}: expected a folder with paraphrase.md, misleading.md or irrelevant.md.")
    return found


def shown_skills(
    skill: Skill, held: Sequence[Skill], names: Sequence[str] | None, variants: Variants
) -> dict[str, Skill | None]:
    """For each condition to run, the skill that is shown. `none` always runs."""
    given = read_variants(variants)
    taken = [each.name for each in held]
    other = unrelated(skill, taken)
    if own := given.get("irrelevant"):
        # A file with no name of its own is named after the condition, which no prompt may show.
        other = own.replace(name=other.name) if own.name == "irrelevant" else own
        other = other.preloading(skill.preload)
        if other.name in taken:
            raise InputError(f"The irrelevant skill needs a name of its own, not {other.name!r}.")
    shown = {
        "none": None,
        "correct": skill,
        "name-swap": skill.replace(name=other.name),
        "content-swap": other.replace(name=skill.name),
        "irrelevant": other,
    }
    for name in given.keys() - {"irrelevant"}:
        shown[name] = given[name].replace(
            name=skill.name,
            description=given[name].description or skill.description,
            files=given[name].files or skill.files,
            preload=skill.preload,
        )
    for name in names or ():
        if name not in CONDITIONS:
            raise unknown("condition", name, CONDITIONS)
        if name not in shown:
            raise InputError(f"The condition {name!r} needs {name}.md in the folder of variants.")
    if names is not None and not set(names) - {"none"}:
        raise InputError("An audit needs a condition besides 'none'.")
    return {name: shown[name] for name in CONDITIONS if name in shown and name in ("none", *(names or shown))}


def interventions(skill: Skill, shown: Skill | None, player: str | None = None) -> list[Intervention]:
    """The condition in which `shown` stands in the skill's place."""
    name = skill_input(skill)
    if shown is None:
        return [Remove(name, player=player)]
    return [] if shown == skill else [Replace(name, shown, player=player)]


def held_skill(held: Sequence[Skill], wanted: Skill | str | None, holder: str) -> Skill:
    by_name = {skill.name: skill for skill in held}
    if not held:
        raise InputError(f"{holder} has no skill to audit. Give it one with skills=[Skill.load(path)].")
    if wanted is None:
        if len(by_name) > 1:
            raise InputError(f"{holder} has several skills. Name one with skill=: {', '.join(by_name)}.")
        return held[0]
    name = wanted if isinstance(wanted, str) else wanted.name
    if name not in by_name:
        raise unknown(f"skill of {holder}", name, by_name)
    return by_name[name]
