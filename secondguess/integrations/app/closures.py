"""Whether an app's tool could depend on the skills that `build` was given, judged by what it can reach.

Text that was derived from a skill looks like any other. So the constants that a tool was made with go into
its key, and any other object that `build` may have made keeps the tool from being shared.
"""

import dis
import functools
import gc
from collections import deque
from collections.abc import Iterator, Sequence
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool, Tool

from secondguess.core.skill import Skill
from secondguess.runtime.tools import declare

MOST_OBJECTS = 5000

# The ways to the graph's state, store and config that no argument shows.
_GRAPH_READERS = {"get_config", "get_runtime", "get_store", "ensure_config", "RunnableConfig"}


class _Unknown(Exception):
    """The object may have been made from the skills."""


def constants(tool: BaseTool, build: object, skills: Sequence[Skill]) -> object:
    """All that `build` can have put into the tool, as JSON, or None if that cannot be told."""
    bodies = [skill.body for skill in skills if skill.body]
    for found in _reachable(tool):
        # Not `isinstance`, which would wake a lazy proxy.
        kind = type(found)
        if (
            issubclass(kind, Skill)
            or (issubclass(kind, BaseTool) and found is not tool)
            or (kind is str and any(body in found for body in bodies))
            or (kind is FunctionType and _reads_graph(found))
        ):
            return None
    try:
        return [declare(tool), _describe(tool, {id(v): name for name, v in _outside(build).items()})]
    except Exception:
        # Besides `_Unknown`: an empty cell, a function that calls itself, a schema that is no JSON.
        return None


def _outside(build: Any) -> dict[str, object]:
    """The variables around `build`, which are the same in every condition."""
    if isinstance(build, functools.partial):
        return _outside(build.func) | {
            f"argument {n}": v for n, v in [*enumerate(build.args), *build.keywords.items()]
        }
    found = dict(getattr(build, "__globals__", {}))
    for place, cell in enumerate(getattr(build, "__closure__", None) or ()):
        found |= {f"cell {place}": cell} | {f"in cell {place}": value for value in gc.get_referents(cell)}
    return found


def _describe(value: Any, outside: dict[int, str]) -> object:
    parts: Sequence[object]
    if type(value) in (str, bytes, int, float, bool, type(None)):
        return repr(value)
    if isinstance(value, ModuleType) or (isinstance(value, type) and "<locals>" not in value.__qualname__):
        return value.__name__
    if id(value) in outside:
        return {"outside": outside[id(value)]}
    if isinstance(value, FunctionType):
        cells = dict(zip(value.__code__.co_freevars, value.__closure__ or (), strict=True))
        # A variable that the tool writes is state, which a replayed call would leave behind.
        if any(id(cells[name]) not in outside for name in _names(value, "STORE_DEREF") & cells.keys()):
            raise _Unknown
        named = [*(value.__kwdefaults__ or {}).values(), *vars(value).values()]
        # The line tells apart two functions of one name, between which `build` may have chosen.
        place = value.__module__, value.__qualname__, value.__code__.co_firstlineno
        parts = [place, value.__defaults__, *named, *cells.values()]
    elif isinstance(value, CellType):
        parts = [value.cell_contents]
    elif isinstance(value, tuple):
        parts = value
    elif isinstance(value, MethodType | BuiltinFunctionType):
        parts = [value.__name__, value.__self__]
    elif isinstance(value, BaseTool):
        fields = [getattr(value, name) for name in type(value).model_fields if name != "args_schema"]
        parts = [type(value), *fields, *(value.__pydantic_private__ or {}).values()]
    else:
        raise _Unknown
    return [_describe(part, outside) for part in parts]


def _reachable(tool: BaseTool) -> Iterator[Any]:
    """The nearest objects, global ones too, in which `build` may have left a skill."""
    own = [kind for kind in type(tool).__mro__ if kind not in (*StructuredTool.__mro__, Tool)]
    methods = [each for kind in own for each in vars(kind).values() if isinstance(each, FunctionType)]
    queue: deque[object] = deque([tool, *methods])
    seen: set[int] = set()
    while queue and len(seen) < MOST_OBJECTS:
        value = queue.popleft()
        if id(value) in seen or issubclass(type(value), type | ModuleType):
            continue
        seen.add(id(value))
        yield value
        if type(value) is FunctionType:
            queue += [*(value.__closure__ or ()), value.__defaults__, value.__kwdefaults__]
            queue += [value.__globals__.get(name) for name in sorted(_names(value, "LOAD_GLOBAL"))]
        else:
            queue += gc.get_referents(value)[:MOST_OBJECTS]


def _reads_graph(function: FunctionType) -> bool:
    names = _names(function, "LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD", "LOAD_DEREF", "IMPORT_FROM")
    return any(name in names or name in str(function.__annotations__) for name in _GRAPH_READERS)


def _names(function: FunctionType, *operations: str) -> set[str]:
    return {name for operation, name in _steps(function.__code__) if operation in operations}


@functools.cache
def _steps(code: CodeType) -> list[tuple[str, str]]:
    inner = [step for each in code.co_consts if isinstance(each, CodeType) for step in _steps(each)]
    return [*inner, *((step.opname, step.argval) for step in dis.get_instructions(code))]
