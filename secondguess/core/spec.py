"""The option syntax: `name`, `name:key=value,key=(nested:key=value)`, or `module:attribute`."""

import dataclasses
import importlib
import os
import re
import sys
import typing
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from secondguess.core.errors import InputError, explain, shorten, unknown

_OWN = re.compile(r"[^:=,()]+:[A-Za-z_][\w.]*")
_DEEPEST = 8

Readers = Mapping[type, Callable[[str], Any]]


def parse(text: str) -> tuple[str, dict[str, str]]:
    """The name and the options. A value in parentheses loses them, and is otherwise left as it is."""
    text = text.strip()
    own = _OWN.match(text)
    if own and text[own.end() : own.end() + 1] in ("", ":"):
        name, rest = own.group(), text[own.end() + 1 :]
    else:
        name, _, rest = text.partition(":")
    options: dict[str, str] = {}
    for part in _split(rest, text) if rest else []:
        key, equals, value = (piece.strip() for piece in part.partition("="))
        if not key or not equals:
            raise InputError(f"In {shorten(text)!r}: expected key=value, not {shorten(part)!r}.")
        if key in options:
            raise InputError(f"In {shorten(text)!r}: {shorten(key)!r} is given twice.")
        options[key] = value[1:-1] if value.startswith("(") and value.endswith(")") else value
    return name.strip(), options


def _split(rest: str, text: str) -> list[str]:
    parts, depth, start = [], 0, 0
    for position, character in enumerate(rest):
        depth += (character == "(") - (character == ")")
        if depth < 0 or depth > _DEEPEST:
            break
        if character == "," and not depth:
            parts.append(rest[start:position])
            start = position + 1
    if depth:
        raise InputError(f"In {shorten(text)!r}: the parentheses do not match, or nest over {_DEEPEST} deep.")
    return [*parts, rest[start:]]


def import_object(path: str) -> Any:
    """`module:attribute`, from the working directory too, or `folder/file.py:attribute`."""
    module, _, attribute = path.rpartition(":")
    if not module or not attribute:
        raise InputError(f"Expected module:attribute, not {shorten(path)!r}.")
    folder = ""
    if module.endswith(".py"):
        folder, module = os.path.split(module.removesuffix(".py"))
    if not module.startswith("secondguess.") and os.path.abspath(folder) not in sys.path:
        sys.path.insert(0, os.path.abspath(folder))
    try:
        found: Any = importlib.import_module(module)
        for name in attribute.split("."):
            found = getattr(found, name)
    except Exception as error:
        raise InputError(
            f"Cannot import {shorten(path)}: {type(error).__name__}: {shorten(str(error), 200)}"
        ) from error
    return found


def options_of(target: Any) -> dict[str, Any]:
    """The options of a dataclass or a pydantic model, and their defaults."""
    if isinstance(target, type) and issubclass(target, BaseModel):
        return {
            name: None if f.is_required() or f.default_factory else f.default
            for name, f in target.model_fields.items()
        }
    if not (isinstance(target, type) and dataclasses.is_dataclass(target)):
        return {}
    return {field.name: field.default for field in dataclasses.fields(target) if field.init}


def build(name: str, target: Any, options: Mapping[str, str], readers: Readers | None = None) -> Any:
    """An instance of a dataclass, with each option read as its field's type, by `readers` if they know it."""
    known = options_of(target)
    hints = typing.get_type_hints(target) if known else {}
    values = {}
    for key, text in options.items():
        field = key.replace("-", "_")
        if field not in known:
            raise unknown(f"option of {name}", key, known)
        kinds = (hints[field], *typing.get_args(hints[field]))
        reader = next((read for kind, read in (readers or {}).items() if kind in kinds), None)
        try:
            values[field] = reader(text) if reader else TypeAdapter(hints[field]).validate_python(text)
        except ValidationError as error:
            raise InputError(f"In {name}, {key}={shorten(text)} is wrong: {explain(error)}.") from None
    if not isinstance(target, type):
        return target
    try:
        return target(**values)
    except TypeError as error:
        raise InputError(f"Cannot make {name}: {error}") from error
