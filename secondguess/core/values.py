"""The base of our immutable records, and their fingerprints."""

import hashlib
import json
from typing import Any, Self

from pydantic import BaseModel, ConfigDict
from pydantic_core import to_jsonable_python

from secondguess.core.errors import unknown


class Frozen(BaseModel):
    """An immutable record that refuses unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        fields = type(self).model_fields
        for name in changes:
            if name not in fields and self.model_config.get("extra") != "allow":
                raise unknown(f"field of {type(self).__name__}:", name, fields)
        copy = self.model_copy(update=changes)
        # Cached properties lie beside the fields, and were computed from the old ones.
        for name in vars(copy).keys() - fields.keys():
            del vars(copy)[name]
        return copy


def as_json(value: object) -> str:
    """A value as JSON on one line, for people and prompts."""
    return json.dumps(value, ensure_ascii=False, default=to_jsonable_python)


def fingerprint(*parts: object) -> str:
    """A hash of JSON-like values that is the same in every process and release."""
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"), default=to_jsonable_python)
    return hashlib.sha256(text.encode()).hexdigest()[:32]
