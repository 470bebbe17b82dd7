"""ChatOpenAI for a server of the user's own, where hundreds of calls a second make the client's cost count."""

from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatResult
from langchain_openai import ChatOpenAI

_CLIENT_OPTIONS = {"response_format", "extra_headers", "extra_query", "timeout"}


class ServedChat(ChatOpenAI):
    """Posts and reads plain JSON. The parent turns each reply into typed objects, and back on a thread."""

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        payload = self._get_request_payload(messages, stop=stop, **kwargs)
        if "messages" not in payload or payload.get("stream") or payload.keys() & _CLIENT_OPTIONS:
            return await super()._agenerate(messages, stop, run_manager, **kwargs)
        extra = payload.pop("extra_body", None) or {}
        # As the client's own method says: the API key alone, and never an admin key from the environment.
        options = {"security": {"bearer_auth": True}}
        reply = await self.root_async_client.post(
            "/chat/completions", body=payload | extra, cast_to=object, options=options
        )
        if not isinstance(reply, dict):
            raise ValueError("the server's reply is not a chat completion")
        return self._create_chat_result(reply)
