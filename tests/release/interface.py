"""Describes functions, classes, commands and JSON as plain data, and finds what a later version has lost."""

import dataclasses
import inspect
import json
import re
import typing
from pathlib import Path

from pydantic import BaseModel

from secondguess.evaluators import compare, fit_qre, load_episodes, load_result

HERE = Path(__file__).parent
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def recorded(name):
    return json.loads((HERE / "aaad1d7" / f"{name}.json").read_text(encoding="utf-8"))


def parameters(function):
    """Each parameter's kind, position and simple default, by name. `Unpack` options count as keywords."""
    found = {}
    try:
        listed = inspect.signature(function).parameters.values()
    except ValueError:  # An exception with the built-in constructor has no signature.
        return found
    for position, each in enumerate(each for each in listed if each.name != "self"):
        kind, hint = each.kind.name, each.annotation
        if kind == "VAR_KEYWORD" and isinstance(hint, str) and "Unpack" in hint:
            hint = typing.get_type_hints(function.__init__ if inspect.isclass(function) else function)[
                each.name
            ]
        if typing.get_origin(hint) is typing.Unpack:
            (options,) = typing.get_args(hint)
            for key in options.__annotations__:
                found[key] = {"kind": "KEYWORD_ONLY", "required": key in options.__required_keys__}
        elif kind.startswith("VAR"):
            found["*" if kind == "VAR_POSITIONAL" else "**"] = {"kind": kind, "required": False}
        else:
            entry = found[each.name] = {"kind": kind, "required": each.default is each.empty}
            if kind in POSITIONAL:
                entry["position"] = position
            simple = each.default is None or isinstance(each.default, str | int | float)
            # Which model is the default is no part of the promise.
            if simple and not str(each.default).startswith("local:"):
                entry["default"] = each.default
    return found


def describe(thing):
    if not inspect.isclass(thing):
        return _routine(thing)
    errors = [base.__name__ for base in thing.__mro__[1:] if issubclass(base, Exception)]
    return {"parameters": parameters(thing), "members": members(thing), "caught_as": errors}


def members(kind):
    """The public methods, properties and fields that this package gives a class."""
    names = set()
    for base in kind.__mro__:
        if base.__module__.startswith("secondguess"):
            names |= {*vars(base), *inspect.get_annotations(base)}
    public = sorted(name for name in names if not name.startswith(("_", "model_config", "model_post_init")))
    return {name: _routine(getattr(kind, name, None)) for name in public}


def _routine(thing):
    if not (callable(thing) and inspect.isroutine(thing)):
        return {}
    return {"async": inspect.iscoroutinefunction(thing), "parameters": parameters(thing)}


def losses(old, new):
    """How a program written for the description `old` could fail on `new`."""
    if old.get("async") != new.get("async") and "async" in old:
        yield "is no longer called in the same way"
    yield from (f"is no {base}" for base in old.get("caught_as", []) if base not in new.get("caught_as", []))
    if "parameters" in old:
        yield from _lost_parameters(old["parameters"], new.get("parameters", {}))
    for name, member in old.get("members", {}).items():
        if name not in new.get("members", {}):
            yield f"{name} is gone"
        elif not member and new["members"][name]:
            yield f"{name} has become a method"
        else:
            yield from (f"{name}: {loss}" for loss in losses(member, new["members"][name]))


def _lost_parameters(old, new):
    for name, was in old.items():
        if (now := new.get(name)) is None:
            yield f"{name} is gone"
        elif now["kind"] not in (was["kind"], "POSITIONAL_OR_KEYWORD"):
            yield f"{name} has become {now['kind']}"
        elif "position" in was and now["position"] != was["position"]:
            yield f"{name} has moved"
        elif "default" in was and now.get("default", was["default"]) != was["default"]:
            yield f"{name} has another default"
    for name, now in new.items():
        if now["required"] and not old.get(name, {}).get("required"):
            yield f"{name} has become required"


def returned(runs):
    """What the readers return, in a working folder that holds the stored runs."""
    game = json.loads(Path("game.json").read_text())
    return {run: load_result(run) for run in runs} | {
        "episode": next(iter(load_episodes("play"))),
        "compare": compare("audit", "audit-app"),
        "compare tournaments": compare("tournament", load_result("tournament")),
        "fit_qre": fit_qre(game["payoffs"], game["counts"]),
    }


def objects(value, path=()):
    """Each of this package's objects within a value, with the steps that lead to it."""
    if isinstance(value, dict):
        parts = value.items()
    elif type(value).__module__.startswith("secondguess"):
        yield path, value
        fields = dict(value) if isinstance(value, BaseModel) else {}
        if dataclasses.is_dataclass(value):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        parts = [(name, part) for name, part in fields.items() if not name.startswith("_")]
    else:
        parts = enumerate(value) if isinstance(value, list | tuple) else ()
    for step, part in parts:
        yield from objects(part, (*path, step))


def follow(value, path):
    for step in path:
        value = value[step] if isinstance(value, dict) or isinstance(step, int) else getattr(value, step)
    return value


def usage(text):
    """What a command's help says that it needs: each argument, and the flags that are required."""
    line = " ".join(text.partition("\n\n")[0].split()).partition("[OPTIONS]")[2]
    options = re.split(r"\n  (?=-)", text.partition("\nOptions:")[2])
    return {
        "arguments": [
            {"name": word.strip("[]{}."), "required": not word.startswith("["), "many": "..." in word}
            for word in line.split()
        ],
        "required": [re.search(r"--[\w-]+", each)[0] for each in options if re.search(r"required\]", each)],
    }


def key_paths(value, path=""):
    """The path of every key in some JSON, such as `parts[].result.kind`, with the value there."""
    if isinstance(value, dict):
        for key, part in value.items():
            yield f"{path}.{key}", part
            yield from key_paths(part, f"{path}.{key}")
    elif isinstance(value, list):
        for part in value:
            yield from key_paths(part, f"{path}[]")


def lost_keys(paths, printed):
    """A key is not lost if what would hold it is null or an empty list, which depends on the answers."""
    found = list(key_paths(printed))
    filled = {path for path, value in found if value not in (None, [])}
    present = {path for path, _ in found}
    empty = tuple(path + mark for path in present - filled for mark in ".[")
    return [path for path in paths if path not in present and not path.startswith(empty)]
