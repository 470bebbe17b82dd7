"""Draws a value that fits a JSON Schema, so that a checker or a dry run can play any environment."""

import math
import random

from pydantic import JsonValue

from secondguess.core.actions import Schema

_WORDS = ("amber", "birch", "cloud", "delta", "ember", "flint")


def sample(schema: Schema | None, rng: random.Random, root: Schema | None = None) -> JsonValue:
    """Knows types, bounds, enums, unions and references. With no schema, the value is a word."""
    schema, root = schema or {}, root or schema or {}
    if "$ref" in schema:
        return sample(root["$defs"][schema["$ref"].rpartition("/")[2]], rng, root)
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return sample(rng.choice(options), rng, root)
    if fixed := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
        chosen: JsonValue = rng.choice(fixed)
        return chosen
    match schema.get("type"):
        case "object":
            return {key: sample(part, rng, root) for key, part in schema.get("properties", {}).items()}
        case "array":
            least = schema.get("minItems", 0)
            count = rng.randint(least, min(schema.get("maxItems", least + 2), least + 2))
            parts = schema.get("prefixItems") or [schema.get("items")] * count
            return [sample(part, rng, root) for part in parts]
        case "integer" | "number":
            return _number(schema, rng)
        case "boolean":
            return rng.random() < 0.5
        case "null":
            return None
    return rng.choice(_WORDS).ljust(schema.get("minLength", 0), "s")[: schema.get("maxLength")]


def _number(schema: Schema, rng: random.Random) -> float:
    margin = 1 if schema["type"] == "integer" else 1e-6
    low = schema.get("minimum", schema.get("exclusiveMinimum", -math.inf) + margin)
    high = schema.get("maximum", schema.get("exclusiveMaximum", math.inf) - margin)
    low = min(0, high - 100) if math.isinf(low) else low
    high = low + 100 if math.isinf(high) else high
    whole = schema["type"] == "integer"
    return rng.randint(math.ceil(low), math.floor(high)) if whole else rng.uniform(low, high)
