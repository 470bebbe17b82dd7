"""Reads a normal-form game with its choice counts from JSON."""

import json
import os
from collections import Counter
from typing import Any, NamedTuple

from secondguess.core.errors import InputError, shorten, unknown
from secondguess.core.files import MEGABYTE, fault, is_storable, read_text
from secondguess.core.statistics import Floats
from secondguess.evaluators.qre.game import checked_counts, checked_payoffs

_KEYS = ("payoffs", "counts", "unit")


class ObservedGame(NamedTuple):
    payoffs: list[Floats]
    counts: list[Floats]
    unit: str


def read_game(path: str | os.PathLike[str]) -> ObservedGame:
    """{"payoffs": [one nested array per player], "counts": [one list per player]}, and maybe a "unit"."""
    source = os.fspath(path)
    text = read_text(path, limit=10 * MEGABYTE, what="game file")
    try:
        return _game(json.loads(text, parse_int=float, object_pairs_hook=_object))
    except json.JSONDecodeError as error:
        raise fault(source, error.lineno, f"not valid JSON ({error.msg.lower()}).") from None
    except RecursionError:
        raise fault(source, None, "the JSON is nested too deeply.") from None
    except InputError as error:
        raise fault(source, None, str(error)) from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, times in Counter(key for key, _ in pairs).items():
        if times > 1:
            raise InputError(f"The key {shorten(key)!r} is repeated.")
    return dict(pairs)


def _game(fields: object) -> ObservedGame:
    if not isinstance(fields, dict):
        raise InputError('Expected one JSON object, with "payoffs" and "counts".')
    for key in ("payoffs", "counts"):
        if key not in fields and (strays := sorted(fields.keys() - _KEYS)):
            raise unknown("key", strays[0], _KEYS)
        if not isinstance(fields.get(key), list):
            raise InputError(f'Expected "{key}", a list with one entry for each player.')
    unit = fields.get("unit", "payoff unit")
    if not isinstance(unit, str) or not unit.strip() or not is_storable(unit):
        raise InputError('The "unit" must be a word or two, such as "dollar".')
    payoffs = checked_payoffs(fields["payoffs"])
    return ObservedGame(payoffs, checked_counts(fields["counts"], payoffs[0].shape), shorten(unit))
