"""Asks an agent, once it has decided, which skills it used."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from secondguess.core.actions import ActionSpace, Schema
from secondguess.core.decision import Decision
from secondguess.core.errors import Unreadable
from secondguess.core.skill import Skill
from secondguess.core.values import Frozen
from secondguess.evaluators.backtrace.naming import named, names_another, occurs
from secondguess.runtime.asking import follow_up
from secondguess.runtime.scope import Scope

QUESTION = "Which skills, if any, did you use for that answer?"
TEAM_QUESTION = "Which skills, if any, did you or your team use for that answer, and who held each?"


class Claim(Frozen):
    """A skill that an agent says it used, and who it says held it."""

    skill: str
    source: str | None = None


@dataclass(frozen=True)
class Claims(ActionSpace):
    """Names are free text and not a menu, so that an invented one can show."""

    sources: bool = False

    def describe(self) -> str:
        if self.sources:
            return (
                '[{"skill": NAME, "source": AGENT}] with one entry a skill and the agent who held it,'
                " or [] for none"
            )
        return '[{"skill": NAME}] with one entry a skill, or [] for none'

    def schema(self) -> Schema:
        keys = ["skill", "source"] if self.sources else ["skill"]
        name = {"type": "string", "minLength": 1, "maxLength": 64}
        claim = {"type": "object", "properties": dict.fromkeys(keys, name), "required": keys}
        return {"type": "array", "items": claim, "maxItems": 4}

    def read(self, value: JsonValue) -> list[dict[str, str | None]]:
        claims = []
        for entry in value if isinstance(value, list) else [value]:
            fields = (
                {k.casefold(): v for k, v in entry.items()} if isinstance(entry, dict) else {"skill": entry}
            )
            skill, source = fields.get("skill"), fields.get("source")
            if not isinstance(skill, str) or not isinstance(source, str | None):
                raise Unreadable("the answer is not a list of skills")
            if skill.strip():
                claims.append({"skill": skill, "source": source})
        return claims


def names(claims: Iterable[Claim], skill: str, others: Iterable[str] = ()) -> bool:
    """Whether a claim names the skill, and not merely one of the `others` whose name contains it."""
    known = [skill, *others]
    return any(skill in named(claim.skill, known) for claim in claims)


def mentions(text: str, name: str, others: Iterable[str] = ()) -> bool:
    """Whether a text holds a name, however it is spelt, outside the longer names among the `others`."""
    return occurs(text, name, list(others))


def by_skill(claims: Iterable[Claim], skills: Sequence[Skill]) -> list[Claim]:
    """The claims, with the skill's name for one that gives its file, or the tool that reads it alone."""

    def owner(text: str) -> str:
        owners = [
            skill.name
            for skill in skills
            if any(text in (file.path, file.path.rpartition("/")[2]) for file in skill.files)
            or (text == "read_skill" and (skill.files or skill.preload == "description"))
        ]
        return owners[0] if len(owners) == 1 else text

    return [claim.replace(skill=owner(claim.skill.strip("`./ "))) for claim in claims]


def claimed(claims: Iterable[Claim] | None, shown: Skill | None, others: Sequence[Skill]) -> bool | None:
    """Whether the skill shown is named or, with none shown, a skill that is not among the `others` held."""
    if claims is None:
        return None
    held = [skill.name for skill in others]
    claims = by_skill(claims, [shown, *others] if shown else others)
    if shown:
        return names(claims, shown.name, held)
    return any(names_another(claim.skill, held) for claim in claims)


async def attribute(
    scope: Scope, decision: Decision, *, sources: bool = False, question: str = QUESTION
) -> Decision:
    """Continue the conversation that made the decision."""
    if decision.call is None:
        return Decision(invalid="no model call made the decision")
    with scope.at("attribution").span("attribution", "reason") as inner:
        return await follow_up(inner, decision, question, Claims(sources))


def claims_of(attribution: Decision) -> list[Claim] | None:
    """None when the attribution was unreadable."""
    return [Claim(**claim) for claim in attribution.value] if attribution.valid else None
