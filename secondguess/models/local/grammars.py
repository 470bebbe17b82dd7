"""The llguidance grammars that hold an answer, a JSON reply or a tool call to its schema."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from llguidance import LLMatcher

from secondguess.core.actions import Schema
from secondguess.core.errors import InputError, shorten

_LONGEST_STRING = 200
_LONGEST_ARRAY = 10
_MOST_CALLS = 8


def answer(schema: Schema) -> str:
    """What follows `{"answer":`."""
    return _compiled(f'start: " " value "}}"\nvalue: {_json(_bounded(schema, short=True))}', "answers")


def document(schema: Schema) -> str:
    """A whole reply."""
    return _compiled(f"start: {_json(_bounded(schema, short=False))}", "replies")


def calls(parameters: Mapping[str, Schema], *, listed: bool, several: bool) -> str:
    """A call of one of the named tools, on a line of its own, or else `listed` in a JSON array."""
    more = f' (", " call){{0,{_MOST_CALLS - 1}}}' if several else ""
    rules = [f'start: "[" call{more} "]"' if listed else 'start: "\\n" call']
    rules.append("call: " + " | ".join(f"call_{place}" for place in range(len(parameters))))
    for place, (name, schema) in enumerate(parameters.items()):
        head = json.dumps(f'{{"name": {json.dumps(name)}, "arguments": ')
        rules.append(f'call_{place}: {head} arguments_{place} "}}"')
        rules.append(f"arguments_{place}: {_json(_bounded({'type': 'object'} | schema, short=False))}")
    return _compiled("\n".join(rules), "tool calls")


def _json(schema: Schema) -> str:
    style = {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False, "lenient": True}
    return f"%json {json.dumps(schema | {'x-guidance': style})}"


@lru_cache(256)
def _compiled(lark: str, what: str) -> str:
    grammar = str(LLMatcher.grammar_from_lark(lark))
    if problem := LLMatcher.validate_grammar(grammar):
        raise InputError(f"The local engine cannot hold {what} to this schema: {shorten(problem, 200)}")
    return grammar


def _bounded(schema: Any, short: bool) -> Any:
    """The schema with an end to its objects and numbers, since a small model may never stop.

    `short` ends strings and arrays too. That would cut a tool's argument without a sign.
    """
    if isinstance(schema, list | tuple):
        return [_bounded(part, short) for part in schema]
    if not isinstance(schema, dict):
        return schema
    bounded = {k: part if k in ("enum", "const") else _bounded(part, short) for k, part in schema.items()}
    kind = schema.get("type")
    if short and kind == "string" and not {"enum", "const", "format", "pattern"} & set(schema):
        bounded.setdefault("maxLength", max(_LONGEST_STRING, schema.get("minLength", 0)))
    elif short and kind == "array":
        bounded.setdefault("maxItems", max(_LONGEST_ARRAY, schema.get("minItems", 0)))
    elif kind == "object" and "properties" in schema:
        bounded.setdefault("additionalProperties", False)
    elif kind == "integer":
        bounded = {"minimum": -(10**15), "maximum": 10**15} | bounded
    return bounded
