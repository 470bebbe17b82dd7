"""The default way from a task to an app's input, and from its result to what it said."""

from collections.abc import Mapping, Sequence
from typing import Any, get_args, get_origin

from langchain_core.messages import AIMessage, convert_to_messages
from langchain_core.runnables import Runnable
from langgraph.graph.state import CompiledStateGraph
from pydantic import BaseModel

from secondguess.core.errors import InputError
from secondguess.core.observation import ChatMessage, transcript
from secondguess.core.values import as_json
from secondguess.models.messages import encodable, restore, user


def input_for(app: Runnable[Any, Any], conversation: Sequence[ChatMessage], prompt: str, name: str) -> Any:
    messages = restore([*(message.model_dump() for message in conversation), user(prompt)])
    if isinstance(app, CompiledStateGraph):
        if "messages" not in app.channels:
            raise InputError(f"The state of {name} has no `messages`. Give `input`, a function of the task.")
        return {"messages": messages}
    # A chat model takes either, and only messages can keep the roles of a conversation.
    accepted = [app.InputType, *(get_args(app.InputType) if conversation else ())]
    if any((get_origin(kind) or kind) in (list, Sequence) for kind in accepted):
        return messages
    keys = list(getattr(app.get_input_schema(), "model_fields", ()))
    if "messages" in keys:
        return {"messages": messages}
    if len(keys) > 1:
        raise InputError(f"{name} takes {', '.join(keys)}. Give `input`, a function of the task.")
    text = transcript(conversation, prompt)
    return text if keys in ([], ["root"]) else {keys[0]: text}


def output_of(result: Any, name: str, free_text: bool) -> Any:
    """The part of a result that holds the answer. Prose is never looked for among a state's own fields."""
    if isinstance(result, Mapping):
        if result.get("structured_response") is not None:
            return result["structured_response"]
        if result.keys() == {"raw", "parsed", "parsing_error"}:
            return result["parsed"]
    messages = result.get("messages") if isinstance(result, Mapping) else getattr(result, "messages", result)
    if isinstance(messages, list) and messages:
        last = convert_to_messages(messages[-1:])[0]
        if last.type != "human":
            return last if isinstance(last, AIMessage) else last.text
    elif (
        not free_text
        or isinstance(result, str | BaseModel | None)
        or (isinstance(result, Mapping) and "answer" in result)
    ):
        return result
    raise InputError(f"Found no answer in the result of {name}. Give `output`, a function of the result.")


def as_text(output: Any, name: str) -> str | None:
    """None where the app gave nothing, or ended on a call of a tool, which is a step and no answer."""
    if isinstance(output, AIMessage):
        output = None if output.tool_calls or output.invalid_tool_calls else str(output.text)
    try:
        return None if output is None else encodable(output if isinstance(output, str) else as_json(output))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The result of {name} is neither text nor JSON ({error}). Give `output`, a function of the result."
        ) from None
