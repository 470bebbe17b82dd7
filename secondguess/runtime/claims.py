"""The form in which an agent names the skills behind an answer, to an evaluator or to its teammates."""

from dataclasses import dataclass

from pydantic import JsonValue

from secondguess.core.actions import ActionSpace, Schema
from secondguess.core.errors import Unreadable

TEAM_QUESTION = "Which skills, if any, did you or your team use for that answer, and who held each?"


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
