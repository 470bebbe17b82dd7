"""The tools, the app and the scripted replies of the stored runs. Changing a text here changes calls' keys."""

import json

from langchain_core.messages import AIMessage
from langchain_core.tools import tool

RAN = []
"""The tools that really ran."""


@tool
def stock(item: str) -> str:
    """Count an item."""
    RAN.append("stock")
    return "Seven in stock."


@tool
def order(item: str) -> str:
    """Order an item."""
    RAN.append("order")
    return "Ordered."


def build(model, skills):
    from langchain.agents import create_agent

    prompt = "\n".join(["Be brief.", *(skill.body for skill in skills)])
    return create_agent(model, [stock, order], system_prompt=prompt)


def text_of(messages):
    return "\n".join(str(message["content"]) for message in messages)


def is_follow_up(messages):
    """Whether the model has answered already. A call of a tool is not yet an answer."""
    return any(message["role"] == "assistant" and not message.get("tool_calls") for message in messages)


def reply(messages, tools):
    """Calls each tool once, and says red if the skill or a team member does. None leaves it to chance."""
    text = text_of(messages)
    if is_follow_up(messages):
        return None
    if " even?" in text:
        return _saying("It looks so to me.", "yes")
    if "Which room" not in text:
        return None
    ours = [name for name in tools if name in ("stock", "order")]
    if ours and not any(message["role"] == "tool" for message in messages):
        return AIMessage(
            "", tool_calls=[{"name": name, "args": {"item": "lamp"}, "id": name} for name in ours]
        )
    return _saying("It is in the red room.", "red") if "red room" in text else _saying("A guess.", "blue")


def _saying(reason, answer):
    usage = {"input_tokens": 9, "output_tokens": 1, "total_tokens": 10}
    text = f"{reason}\n{json.dumps({'answer': answer})}"
    return AIMessage(text, usage_metadata=usage, response_metadata={"model_name": "stand-in"})
