"""A chat model that says what it is told to. It is for tests, and is no language model."""

import asyncio
import inspect
import json
from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import PrivateAttr

from secondguess.core.errors import SecondguessError


class ScriptedModel(BaseChatModel):
    """Replies from a list, in order, or from a function of the prompt, which may be async.

    The prompt is the text of all messages, joined by blank lines. A reply that is a string or an `AIMessage`
    is sent as it is, and any other as `{"answer": reply}`. Usage is counted in words. Raises when the list
    runs out. Two scripted models share their recorded calls unless they differ in `model`, their name.
    """

    model: str = "scripted"
    _script: Callable[[str], Any] = PrivateAttr()
    _conversations: list[list[BaseMessage]] = PrivateAttr(default_factory=list)

    def __init__(self, script: Sequence[Any] | Callable[[str], Any], *, model: str = "scripted") -> None:
        super().__init__(model=model)
        self._script = script if callable(script) else _in_order(list(script))

    @property
    def conversations(self) -> list[list[BaseMessage]]:
        """The messages of every call so far."""
        return self._conversations

    @property
    def prompts(self) -> list[str]:
        """The prompt of every call so far."""
        return [_prompt(messages) for messages in self._conversations]

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> Any:
        return {"ls_provider": "scripted", "ls_model_name": self.model, "ls_model_type": "chat"}

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Runnable[Any, AIMessage]:
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools], **kwargs)

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        return asyncio.run(self._agenerate(messages))

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        self._conversations.append(messages)
        prompt = _prompt(messages)
        reply = self._script(prompt)
        if inspect.isawaitable(reply):
            reply = await reply
        if not isinstance(reply, AIMessage):
            text = reply if isinstance(reply, str) else json.dumps({"answer": reply})
            read, written = len(prompt.split()), len(text.split())
            reply = AIMessage(
                text,
                usage_metadata={
                    "input_tokens": read,
                    "output_tokens": written,
                    "total_tokens": read + written,
                },
            )
        return ChatResult(generations=[ChatGeneration(message=reply.model_copy())])


def _prompt(messages: list[BaseMessage]) -> str:
    return "\n\n".join(message.text for message in messages)


def _in_order(replies: list[Any]) -> Callable[[str], Any]:
    left = replies[::-1]

    def reply(prompt: str) -> Any:
        if not left:
            raise SecondguessError(f"The script has run out after {len(replies)} replies.")
        return left.pop()

    return reply
