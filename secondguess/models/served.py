"""ChatOpenAI for a server of the user's own, where hundreds of calls a second make the client's cost count."""

from collections.abc import AsyncIterator
from typing import Any
from urllib.request import getproxies

from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatResult
from langchain_openai import ChatOpenAI
from openai import DefaultAioHttpClient, DefaultAsyncHttpxClient

_CLIENT_OPTIONS = {"response_format", "extra_headers", "extra_query", "timeout"}


class _Http(DefaultAioHttpClient):  # type: ignore[misc]
    """aiohttp must be closed on its own event loop. A loop that ends first closes its open generators."""

    _life: AsyncIterator[None] | None = None

    async def _until_the_loop_ends(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await self.aclose()

    async def send(self, *request: Any, **options: Any) -> Any:
        if self._life is None:
            self._life = self._until_the_loop_ends()
            await anext(self._life)
        return await super().send(*request, **options)


def http_client(url: str | None) -> DefaultAsyncHttpxClient:
    """For a base URL, the faster aiohttp transport, which takes no SOCKS proxy and no password in the URL."""
    socks = any(proxy.startswith("socks") for proxy in getproxies().values())
    return _Http() if url and not socks and "@" not in url else DefaultAsyncHttpxClient()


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
