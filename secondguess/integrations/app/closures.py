"""Whether an app's tool could have been made from the skills, judged by the variables that it holds.

Text that was derived from a skill looks like any other. So the constants that a tool was made with go into
its key, and any other object that `build` made keeps its results from being shared.
"""

import dis
import gc
from collections import deque
from collections.abc import Sequence
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from langchain_core.tools import BaseTool

from secondguess.core.skill import Skill

Reached = dict[int, tuple[str, Any]]
"""Objects by their id, each with the path to it."""

_MOST_OBJECTS, _MOST_PARTS = 5000, 200
_LIBRARIES = ("langchain", "langchain_core", "langgraph", "secondguess")
# The ways to the graph's state, store and config that no injected argument shows.
_GRAPH_READERS = ("get_config", "get_runtime", "get_store", "ensure_config", "RunnableConfig")


def reachable(root: object) -> Reached:
    """The nearest objects. Types are tested without `isinstance`, which would wake a lazy proxy."""
    found: Reached = {}
    queue: deque[tuple[str, Any]] = deque([("", root)])
    while queue and len(found) < _MOST_OBJECTS:
        path, value = queue.popleft()
        if id(value) in found:
            continue
        found[id(value)], kind = (path, value), type(value)
        parts: dict[Any, Any] = {}
        if kind is dict:
            parts = {key if type(key) is str else id(key): part for key, part in value.copy().items()}
        elif _is_users_function(value):
            parts = dict(enumerate([value.__defaults__, value.__kwdefaults__, *(value.__closure__ or ())]))
            parts |= {name: value.__globals__.get(name) for name in _names(value.__code__)}
        elif not issubclass(kind, type | ModuleType | FunctionType):
            methods = [kind._run, kind._arun] if issubclass(kind, BaseTool) else []
            parts = dict(enumerate([*methods, *gc.get_referents(value)[:_MOST_PARTS]]))
        queue += [(f"{path}/{name}", part) for name, part in [*parts.items()][:_MOST_PARTS]]
    return found


def made_with(tool: BaseTool, before: Reached, skills: Sequence[Skill]) -> object:
    """All that `build` can have put into the tool, as JSON, or None if that cannot be told.

    `before` is what `build` could reach before it was called, which is the same in every condition.
    """
    for _, value in reachable(tool).values():
        if type(value) is Skill or (type(value) is str and any(s.body and s.body in value for s in skills)):
            return None
        if _is_users_function(value):
            names = f"{_names(value.__code__)} {value.__code__.co_freevars} {value.__annotations__}"
            if any(reader in names for reader in _GRAPH_READERS):
                return None
    try:
        return _describe(tool, before)
    except Exception:
        # Also an empty cell, a function that calls itself, or a schema that is no JSON.
        return None


def _describe(value: Any, before: Reached) -> object:
    if type(value) in (str, bytes, int, float, bool, type(None)):
        return repr(value)
    if id(value) in before:
        return before[id(value)][0]
    if isinstance(value, ModuleType) or (isinstance(value, type) and "<locals>" not in value.__qualname__):
        return value.__name__
    if isinstance(value, FunctionType):
        code = value.__code__
        cells = dict(zip(code.co_freevars, value.__closure__ or (), strict=True))
        written = {step.argval for step in dis.get_instructions(code) if step.opname == "STORE_DEREF"}
        if any(id(cells[name]) not in before for name in written & cells.keys()):
            raise ValueError("The tool keeps state, which a shared result would leave behind.")
        # The position tells apart two functions of one name, between which `build` may have chosen.
        place = f"{value.__module__} {value.__qualname__} {[*code.co_positions()][:4]}"
        named = (*(value.__kwdefaults__ or {}).values(), *vars(value).values())
        value = (place, value.__defaults__, *named, *cells.values())
    elif isinstance(value, CellType):
        value = (value.cell_contents,)
    elif isinstance(value, MethodType | BuiltinFunctionType):
        value = (value.__name__, value.__self__)
    elif isinstance(value, BaseTool):
        fields = [field for name, field in value if name != "args_schema"]
        value = (type(value), str(value.args), *fields, *(value.__pydantic_private__ or {}).values())
    elif not isinstance(value, tuple):
        raise ValueError("The object may have been made from the skills.")
    return [_describe(part, before) for part in value]


def _is_users_function(value: object) -> bool:
    return type(value) is FunctionType and str(value.__module__).partition(".")[0] not in _LIBRARIES


def _names(code: CodeType) -> list[str]:
    inner = [name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each)]
    return [*code.co_names, *inner]
