"""The values in a record, whichever format they came from."""

import ast
import json
import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal

from pydantic import JsonValue

from secondguess.core.errors import InputError, shorten
from secondguess.core.files import MEGABYTE, is_storable
from secondguess.formats.json_records import JsonObject, Unquoted
from secondguess.formats.tables import column_name

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?")
_NUMPY_PIECE = re.compile(
    r"""(?<!\\)(?P<item>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\})(?P<gap>\s+(?=['"{]))?"""
    r"|array\(|,\s+dtype=[\w<']+\)"
)
_CONSTANTS = {"true": True, "false": False, "null": None, "~": None}
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def is_empty(value: object) -> bool:
    if isinstance(value, Unquoted):
        return value.lower() in ("", "null", "~")
    return not value.strip() if isinstance(value, str) else value is None or value == []


def as_text(value: object, field: str) -> str:
    """Trimmed text. `field` names the value in a refusal."""
    if value is None or (isinstance(value, str) and is_empty(value)):
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if not isinstance(value, str):
        raise InputError(f"the {field} must be text or a number, not a list or an object.")
    if not is_storable(value):
        raise InputError(f"the {field} holds a NUL or half of a surrogate pair. Mend its \\u escapes.")
    return value.strip()


def as_bool(value: object, field: str) -> bool:
    text = as_text(value, field)
    if text.lower() not in _TRUTH:
        raise InputError(f"{field} is true or false, not {shorten(text)!r}.")
    return _TRUTH[text.lower()]


def as_list(value: object) -> list[object]:
    """A list, also when it is written out in a cell. Any other value is a list of one."""
    value = from_cell(value)
    return value if isinstance(value, list) else [] if is_empty(value) else [value]


def as_dict(value: object) -> dict[str, object]:
    """The members of an object by their folded names. Any other value has none."""
    return {column_name(key): item for key, item in value.pairs} if isinstance(value, JsonObject) else {}


def as_json(value: object, depth: int = 0) -> JsonValue:
    """The value with the types that JSON gives it, so that 2 and "2" differ."""
    if depth > 50:
        raise InputError("the arguments are nested more than 50 levels deep.")
    if isinstance(value, JsonObject):
        return {key: as_json(item, depth + 1) for key, item in value.pairs}
    if isinstance(value, list):
        return [as_json(item, depth + 1) for item in value]
    if isinstance(value, Unquoted) and _NUMBER.fullmatch(value):
        number: float = json.loads(value)
        return number
    if isinstance(value, Unquoted) and value.lower() in _CONSTANTS:
        return _CONSTANTS[value.lower()]
    if value is None or isinstance(value, bool):
        return value
    as_text(value, "argument")
    return str(value)


def from_cell(value: object) -> object:
    """The list or object that a text spells in JSON or Python. Any other value stays as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")) and len(value) < MEGABYTE:
        for parse in (json.loads, _from_literal):
            with (
                suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
                warnings.catch_warnings(),
            ):
                warnings.simplefilter("ignore")  # Python warns of escapes such as "\d".
                if isinstance(parsed := parse(value.strip()), list | dict):
                    return from_python(parsed)
    return value


def _from_literal(text: str) -> object:
    """pandas writes a list as NumPy prints it, `['oak' 'tin']`, which Python would read as one word."""
    return ast.literal_eval(_NUMPY_PIECE.sub(lambda m: (m["item"] or "") + ("," if m["gap"] else ""), text))


def from_python(value: object) -> object:
    """A value that a library has parsed, in the form that `read_records` gives."""
    match value:
        case bool() | str():
            return value
        case dict():
            return JsonObject([(str(key), from_python(item)) for key, item in value.items()])
        case list() | tuple():
            return [from_python(item) for item in value]
        case float():
            # Spreadsheets keep 15 digits, and hold every whole number as a float.
            return None if value != value else Unquoted(f"{value:.15g}")
        case int() | Decimal():
            return Unquoted(value)
        case date() | time() | timedelta():
            return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else str(value)
    return value


def listed(texts: Iterable[str], width: int = 80) -> str:
    return shorten(", ".join(map(repr, texts)), width) or "none"
