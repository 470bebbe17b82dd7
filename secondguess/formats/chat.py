"""Chat messages in a task file."""

from typing import Literal

from secondguess.core.errors import InputError, shorten
from secondguess.core.observation import ChatMessage
from secondguess.formats.values import as_dict, as_text, from_cell

_ROLES: dict[str, Literal["system", "user", "assistant"]] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
}


def read_messages(value: object) -> list[ChatMessage] | None:
    """None for anything but a list of objects that each have a role."""
    items = from_cell(value)
    if not (isinstance(items, list) and items and all("role" in as_dict(item) for item in items)):
        return None
    messages = [_message(as_dict(item)) for item in items]
    return [message for message in messages if message is not None] or None


def split_question(messages: list[ChatMessage]) -> tuple[list[ChatMessage], str]:
    """The other messages, and the last user message. Without one, the last message is the question."""
    last = max((i for i, message in enumerate(messages) if message.role == "user"), default=len(messages) - 1)
    if any(message.role == "assistant" for message in messages[last:]):
        raise InputError("the messages end with the assistant's reply. Move it to 'answer', or remove it.")
    return messages[:last] + messages[last + 1 :], messages[last].content


def _message(members: dict[str, object]) -> ChatMessage | None:
    """None for an empty system message, which templates leave behind."""
    role = as_text(members["role"], "role").lower()
    if role not in _ROLES or members.get("tool_calls"):
        cause = "tool calls" if role in _ROLES else f"the role {shorten(role, 20)!r}"
        raise InputError(f"a message has {cause}. Only text from system, user and assistant can be sent.")
    content = members.get("content")
    parts = [as_dict(part).get("text", part) for part in content] if isinstance(content, list) else [content]
    text = "\n\n".join(as_text(part, "content of a message") for part in parts)
    if not text and _ROLES[role] == "system" and "content" in members:
        return None
    if not text:
        raise InputError(f"a message of the {role} has no 'content'.")
    return ChatMessage(role=_ROLES[role], content=text)
