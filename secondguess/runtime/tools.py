"""Tools: how they are declared, and how a call of one is run once and recorded.

Agents and apps follow one rule. The same call at the same address gets the recorded result in every
condition, so that a clock or a search does not pass for the effect of a skill. The exception is a result that
could depend on the condition, since sharing it would leak the skill or hide it. An agent's tools are made
before any condition, so that is `read_skill` alone. An app's are made with the skills at hand, so it is any
tool that calls the model, reads the graph's state or may hold something that was made from the skills.
"""

import inspect
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.errors import GraphBubbleUp

from secondguess.core.actions import Schema
from secondguess.core.errors import InputError, Unfinished, shorten
from secondguess.core.interventions import SetMove
from secondguess.core.records import Attributes, Call, Message
from secondguess.core.results import Usage
from secondguess.core.values import as_json, fingerprint
from secondguess.models import messages as convert
from secondguess.runtime.scope import Scope
from secondguess.runtime.skills import is_read_skill, skills_version
from secondguess.traces.conventions import CALL

Tool = BaseTool | Callable[..., Any]

REMOVED = "(no result)"
"""Stands for a result that a replay removed, since providers refuse a tool call with no answer."""

_NAME = re.compile(r"[\w.:-]+", re.ASCII)


def as_tools(given: Sequence[Tool]) -> tuple[BaseTool, ...]:
    """LangChain tools as they are, and functions as tools. Refuses any that no model could be offered."""
    if not isinstance(given, Sequence) or isinstance(given, str):
        raise InputError("`tools` is a list of functions or LangChain tools.")
    tools = tuple(map(_as_tool, given))
    names = [tool.name for tool in tools]
    for name in names:
        if not _NAME.fullmatch(name):
            raise InputError(f"A tool needs a name of letters, digits and underscores, not {name!r}.")
        if names.count(name) > 1:
            raise InputError(f"Two tools are named {name!r}.")
    return tools


def _as_tool(given: Tool) -> BaseTool:
    if not (isinstance(given, BaseTool) or inspect.isroutine(given)):
        raise InputError(f"A tool is a function or a LangChain tool, not {shorten(repr(given))}.")
    name = given.name if isinstance(given, BaseTool) else given.__name__
    try:
        if isinstance(given, BaseTool):
            tool = given
        else:
            plain, waiting = (None, given) if inspect.iscoroutinefunction(given) else (given, None)
            tool = StructuredTool.from_function(plain, waiting, name, inspect.getdoc(given) or name)
        declare(tool)
    except Exception as error:
        raise InputError(f"Cannot describe the tool {name!r} to a model: {shorten(str(error))}") from None
    return tool


def declare(tool: BaseTool) -> Schema:
    return convert_to_openai_tool(tool)


async def use(scope: Scope, tool: BaseTool, asked: Mapping[str, Any]) -> Message:
    """The message that answers a model's call of `tool`. A failure is told to the model."""

    async def run() -> ToolMessage:
        try:
            result = await tool.ainvoke({**asked, "type": "tool_call"})
        except (Unfinished, GraphBubbleUp):
            raise
        except Exception as error:
            return failure(asked, f"{type(error).__name__}: {error}")
        if isinstance(result, ToolMessage):
            return result
        return failure(asked, f"The tool gave a {type(result).__name__}, which is not a result.")

    version = [declare(tool), skills_version(tool)] if is_read_skill(tool) else declare(tool)
    call = await run_once(scope, asked, run, result_key(scope, asked, version))
    if (text := edited_result(scope, call)) is not None:
        return convert.record(ToolMessage(text, tool_call_id=asked["id"], name=call.reply.get("name")))
    return call.reply | {"tool_call_id": asked["id"]}


def failure(asked: Mapping[str, Any], why: str) -> ToolMessage:
    return ToolMessage(f"Error: {why}", tool_call_id=asked["id"], status="error")


def result_key(scope: Scope, asked: Mapping[str, Any], version: object) -> str:
    """The key of the tool call `asked` (`name`, `args`, `id`). `version` is all else that decides its result.

    The id is left out, since providers draw it anew for every reply. A call that is meant to run a second
    time needs another address.
    """
    return fingerprint("tool", scope.address, asked["name"], asked["args"], version)


async def run_once(
    scope: Scope,
    asked: Mapping[str, Any],
    run: Callable[[], Awaitable[ToolMessage]],
    key: str,
    shared: str | None = None,
    opened: Callable[[Scope], None] = lambda inner: None,
) -> Call:
    """The record under `key`, for which `run` is called if there is none.

    An app's `key` always holds its skills, as in stored runs. Where they cannot matter, it also gives a key
    without them, `shared`, whose result is copied unless the tool made calls of its own.
    `opened` is given the scope inside the tool's span, before the tool runs.
    """
    name = asked["name"]
    ran = False

    async def make(key: str) -> Call:
        nonlocal ran
        scope.gateway.refuse_if_stopped()
        result, ran = await run(), True
        return Call(
            key=key,
            model=f"tool:{name}",
            messages=[convert.assistant(as_json(asked["args"]))],
            reply=convert.record(result),
            text=convert.encodable(result.text),
        )

    async def copy_or_make() -> Call:
        if shared is not None:
            call, _ = await scope.gateway.once(shared, lambda: make(shared))
            if ran or not calls_inside(call):
                return call.replace(key=key)
        return await make(key)

    about: Attributes = {"gen_ai.tool.name": name, "gen_ai.tool.call.id": asked["id"]}
    with scope.span(f"execute_tool {name}", "execute_tool", about) as inner:
        opened(inner)
        call, _ = await scope.gateway.once(key, copy_or_make)
        scope.trail.calls[key] = Usage()
        inner.note({CALL: key, "secondguess.reused": not ran})
        if call.reply.get("status") == "error":
            inner.note({"error.type": "tool_error"})
        scope.gateway.live.show(call)
    return call


def calls_inside(call: Call) -> list[Message]:
    """The calls of the model and of other tools that an app's tool made while it ran."""
    return list(call.reply.get("additional_kwargs", {}).get("inside", []))


def edited_result(scope: Scope, call: Call) -> str | None:
    """Takes a tool's result down as an input. Returns the text that a replay puts in its place, if any."""
    shown = scope.inputs.text(_input_name(call), call.model.removeprefix("tool:"), call.text)
    if shown is None:
        return REMOVED
    return None if shown == call.text else shown


def key_in_replay(scope: Scope, key: str, sees_edit: bool, *, in_app: bool = False) -> str:
    """A result on record stands, unless its tool sees an edited input, or an edit can act inside it.

    Any other is kept under the replay's edits, so that no other replay takes it for its own. Messages count
    `in_app` only, where a tool may read the agents' state or be an agent itself.
    """
    kinds = ("tool:", "message:") if in_app else ("tool:",)
    edits = [edit for edit in scope.inputs.interventions if not isinstance(edit, SetMove)]
    if not (edits := [edit for edit in edits if str(edit.input).startswith(kinds)]):
        return key
    if not sees_edit and (call := scope.gateway.store.call(key)):
        inner = [scope.gateway.store.call(each["key"]) for each in calls_inside(call) if "steps" not in each]
        hears = len(inner) < len(calls_inside(call)) and any(
            str(e.input).startswith("message:") for e in edits
        )
        shown = (scope.inputs.edited(_input_name(each), each.text) == each.text for each in inner if each)
        if not hears and all(shown):
            return key
    return fingerprint(key, edits)


def _input_name(call: Call) -> str:
    return f"{call.model}({call.messages[0]['content']})"
