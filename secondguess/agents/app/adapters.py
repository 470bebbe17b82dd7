"""The default way from a task's text to an app's input, and from its result to an answer."""

from collections.abc import Mapping, Sequence
from typing import Any, get_origin

from langchain_core.messages import AIMessage, HumanMessage, convert_to_messages
from langchain_core.runnables import Runnable
from langgraph.graph.state import CompiledStateGraph
from pydantic import BaseModel

from secondguess.core.errors import InputError


def input_for(app: Runnable[Any, Any], text: str, name: str) -> Any:
    messages = [HumanMessage(text)]
    if isinstance(app, CompiledStateGraph):
        if "messages" not in app.channels:
            raise InputError(f"The state of {name} has no `messages`. Give `input`, a function of the task.")
        return {"messages": messages}
    if (get_origin(app.InputType) or app.InputType) in (list, Sequence):
        return messages
    keys = list(getattr(app.get_input_schema(), "model_fields", ()))
    if "messages" in keys:
        return {"messages": messages}
    if len(keys) > 1:
        raise InputError(f"{name} takes {', '.join(keys)}. Give `input`, a function of the task.")
    return text if keys in ([], ["root"]) else {keys[0]: text}


def output_of(result: Any, name: str) -> Any:
    if isinstance(result, AIMessage):
        return result.text
    if isinstance(result, Mapping) and result.get("structured_response") is not None:
        return result["structured_response"]
    messages = result.get("messages") if isinstance(result, Mapping) else getattr(result, "messages", result)
    if isinstance(messages, list) and messages:
        last = convert_to_messages(messages[-1:])[0]
        if last.type != "human":
            return last.text
    elif isinstance(result, str | BaseModel) or (isinstance(result, Mapping) and "answer" in result):
        return result
    raise InputError(f"Found no answer in the result of {name}. Give `output`, a function of the result.")
