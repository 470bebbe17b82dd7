"""Asks an agent, once it has decided, which skills it used."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from pydantic import JsonValue

from secondguess.core.actions import ActionSpace, Schema
from secondguess.core.decision import Decision
from secondguess.core.errors import Unreadable
from secondguess.core.skill import Skill
from secondguess.core.values import Frozen
from secondguess.models.asking import follow_up
from secondguess.models.scope import Scope

QUESTION = "Which skills, if any, did you use for that answer?"
TEAM_QUESTION = "Which skills, if any, did you or your team use for that answer, and who held each?"

_NOTHING = {"", "none", "no", "na", "null", "nothing"}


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
            if canonical(skill) not in _NOTHING:
                claims.append({"skill": skill, "source": source})
        return claims


def canonical(name: str) -> str:
    """A name without case, punctuation or padding, so that "The Stock-Room skill" is "stockroom"."""
    words = re.findall(r"[^\W_]+", name.casefold())
    return "".join([word for word in words if word not in ("the", "skill", "skills")] or words)


def names(claims: Iterable[Claim], skill: str) -> bool:
    return any(canonical(claim.skill) == canonical(skill) for claim in claims)


def mentions(text: str, name: str) -> bool:
    """Whether a text holds a name's words in a row, in any case, with or without punctuation between."""
    words = re.findall(r"[^\W_]+", name.casefold()) or [name.casefold()]
    pattern = r"[\W_]{0,3}".join(map(re.escape, words))
    return re.search(rf"(?<![^\W_]){pattern}(?![^\W_])", text.casefold()) is not None


def claimed(claims: Iterable[Claim] | None, shown: Skill | None, others: Iterable[Skill]) -> bool | None:
    """Whether the skill shown is named or, with none shown, a skill that is not among the `others` held."""
    if claims is None:
        return None
    if shown:
        return names(claims, shown.name)
    known = {canonical(skill.name) for skill in others}
    return any(canonical(claim.skill) not in known for claim in claims)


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
